"""The saved optimizer, schedule and progress against the run that would go on from them."""

"""A script's text as the commands that it would run. Nothing is executed."""

"""Plan a repair from what a comparison found, and write it."""

"""From a script's text to the commands that it would run, and the files that they would need."""

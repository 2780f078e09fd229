"""One program of a training command: its options, and the files that it needs."""

"""One file for each cause: descriptions in, findings out, with no I/O."""

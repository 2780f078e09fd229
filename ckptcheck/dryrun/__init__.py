"""The host side of a dry run: run the command in the sandbox, and read what it logged."""

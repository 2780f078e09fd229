"""The host side of a dry run: start the command, contain it, end it, and read what it logged."""

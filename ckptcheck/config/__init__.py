"""Flags and config files as values, each with the place that set it."""

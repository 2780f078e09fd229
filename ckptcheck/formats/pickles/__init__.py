"""Pickles as inert graphs: read without importing or calling anything, and written back without loss."""

"""Reaching and decoding the files that users name."""

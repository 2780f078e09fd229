"""Encoded data against the limits of its fields."""

"""Ids that have no row."""

from ckptcheck.rules import recoding  # noqa: F401

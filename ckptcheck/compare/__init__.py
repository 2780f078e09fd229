"""Descriptions in, typed differences out: no words, and no I/O."""

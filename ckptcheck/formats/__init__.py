"""One reader for each format: bytes in, descriptions out."""

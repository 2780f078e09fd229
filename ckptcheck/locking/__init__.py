"""The lock: descriptions of the files that git does not hold, and a gate that answers from them."""

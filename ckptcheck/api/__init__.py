"""The Python API. Its public names are those that `ckptcheck` itself exports."""

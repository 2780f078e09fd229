"""The pre-flight check for a training run. Only the names in `__all__` are public."""

__version__ = "0.1.0"

__all__ = ["__version__"]

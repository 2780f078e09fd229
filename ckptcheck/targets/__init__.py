"""The targets that belong to no framework. Each file has `load(request) -> Model | None`."""

# Tried in this order, after the frameworks.
LOADERS = ("folder", "weights", "spec", "training_config", "vocabulary")

"""Find the settings behind a misfit, by building the model again with other values."""

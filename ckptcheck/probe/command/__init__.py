"""Run a training command without weights, until the model that a checkpoint is meant for exists."""

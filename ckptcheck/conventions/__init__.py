"""What holds for any PyTorch code. A framework overrides what it knows better."""

"""What the numbers of two checkpoints say of each other: which tensor became which, and what that means."""

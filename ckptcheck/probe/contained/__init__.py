"""The part of the sandbox that lives in each Python that a contained command starts."""

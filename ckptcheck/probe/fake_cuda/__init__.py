"""The part of a dry run that lives in the user's interpreter. It observes, and appends events to a log."""

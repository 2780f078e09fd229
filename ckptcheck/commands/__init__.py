"""One file for each question: read the inputs, apply the rules, return a report."""

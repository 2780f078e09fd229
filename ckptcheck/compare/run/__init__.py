"""What a dry run met, against what a healthy run would."""

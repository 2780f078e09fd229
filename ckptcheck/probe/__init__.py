"""Code that runs inside the user's interpreter: the standard library and torch only, Python 3.8."""

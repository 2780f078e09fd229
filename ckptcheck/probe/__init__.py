"""Code that runs inside the user's interpreter: the standard library and torch only, Python 3.8.

ckptcheck need not be installed there. The folder is imported under another name, so imports are relative.
"""

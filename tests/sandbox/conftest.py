from tests.sandbox.watching import method  # noqa: F401

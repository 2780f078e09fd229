"""The pre-flight check for a training run. Only the names in `__all__` are public."""

__version__ = "0.1.0"

# Importing `typing` for the real one would cost more than all the rest of this file.
TYPE_CHECKING = False

__all__ = [
    "CheckFailed",
    "Finding",
    "Fix",
    "IdOutOfRange",
    "Report",
    "Skipped",
    "__version__",
    "diff",
    "guard",
    "inspect",
    "load",
    "same",
    "vocab",
]

if TYPE_CHECKING:
    from ckptcheck.api.guarding import IdOutOfRange, guard
    from ckptcheck.api.loading import load
    from ckptcheck.api.questions import diff, inspect, same, vocab
    from ckptcheck.records.findings import Finding, Fix, Skipped
    from ckptcheck.reports.report import CheckFailed, Report
else:
    _HOMES = {
        "api.guarding": ("IdOutOfRange", "guard"),
        "api.loading": ("load",),
        "api.questions": ("diff", "inspect", "same", "vocab"),
        "records.findings": ("Finding", "Fix", "Skipped"),
        "reports.report": ("CheckFailed", "Report"),
    }

    def __getattr__(name):
        for home, names in _HOMES.items():
            if name in names:
                return getattr(__import__(f"{__name__}.{home}", fromlist=names), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})

"""Run the benchmarks: `python -m benchmarks [NAME...]`. Each is a file here with a `run(folder)`."""

import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
print("| job | ckptcheck | baseline | ratio | at most |\n|---|---|---|---|---|")
for name in sys.argv[1:] or [name for name in names if name not in ("__main__", "measure")]:
    with tempfile.TemporaryDirectory() as folder:
        importlib.import_module(f"benchmarks.{name}").run(Path(folder))

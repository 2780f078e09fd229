"""Run the benchmarks: `python -m benchmarks [NAME...]`. Each is a file here with a `run(folder)`."""

import compileall
import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

# An installed package is compiled, as the baselines' are.
compileall.compile_dir(Path(__file__).parent.parent / "ckptcheck", quiet=1)

names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
print("| job | ckptcheck | baseline | ratio | at most |\n|---|---|---|---|---|")
for name in sys.argv[1:] or [name for name in names if name not in ("__main__", "measure")]:
    with tempfile.TemporaryDirectory() as folder:
        importlib.import_module(f"benchmarks.{name}").run(Path(folder))

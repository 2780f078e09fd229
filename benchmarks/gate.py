"""`launch` on a 200-line script and `check` on ten entries, each beside a single check."""

import shutil
import subprocess
from pathlib import Path

from benchmarks.measure import CKPTCHECK, Job, report, side_by_side

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"


def script(restore):
    settings = [f"option_{number}={number}" for number in range(95)]
    flags = [f"    --option-{number}=${{option_{number}}} \\" for number in range(95)]
    start = ["#!/usr/bin/env bash", "set -euo pipefail", 'cd "$(dirname "$0")"', "out=runs"]
    loop = ["for rate in 1e-3 1e-4 1e-5; do", '  mkdir -p "$out/$rate"', f"  torchrun train.py {restore} \\"]
    return "\n".join(
        [*start, *settings, *loop, *flags, '    --lr $rate --save-dir "$out/$rate"', "done", "", ""]
    )


def run(folder):
    shutil.copytree(FIXTURES, folder, dirs_exist_ok=True)
    shutil.copytree(
        folder / "old-bin", folder / "dictionaries", ignore=shutil.ignore_patterns("*.bin", "*.idx")
    )
    for name, data in (("plain.sh", "dictionaries"), ("scan.sh", "old-bin")):
        (folder / name).write_text(script(f"{data} --finetune-from-model old.pt"))
    for number in range(10):
        shutil.copy(folder / "old.pt", folder / f"{number}.pt")
    entries = (f'[[diff]]\ncheckpoint = "{number}.pt"\ntarget = "old-bin"\n' for number in range(10))
    (folder / "ckptcheck.toml").write_text("".join(entries))
    diff, vocab = ["diff", folder / "old.pt", folder / "old-bin"], ["vocab", folder / "old-bin"]
    jobs = {
        "`launch`, a 200-line sweep; beside one `diff`": (["launch", folder / "plain.sh"], diff),
        "the same, with its data scanned; beside one `vocab`": (["launch", folder / "scan.sh"], vocab),
        "`check`, ten entries; beside one `diff`": (["check", "--config", folder / "ckptcheck.toml"], diff),
    }
    for name, pair in jobs.items():
        report(name, *side_by_side(*(Job([*CKPTCHECK, *words]) for words in pair)), "2")
    check = ["check", "--config", folder / "ckptcheck.toml"]
    subprocess.run([*CKPTCHECK, "lock", *check[1:]], check=True, capture_output=True)
    for number in range(10):
        (folder / f"{number}.pt").unlink()
    locked = side_by_side(*(Job([*CKPTCHECK, *words]) for words in (check, diff)))
    report("`check`, ten locked entries; beside one `diff`", *locked, "2")

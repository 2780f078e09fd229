"""Coverage-guided fuzzing with atheris: `python -m tests.fuzzing.guided FOLDER [libFuzzer flags]`."""

import sys
from pathlib import Path

import atheris

from tests.fuzzing.harness import load_samples

folder, *flags = sys.argv[1:]
corpus = Path(folder, "corpus").resolve()
corpus.mkdir(exist_ok=True)
samples = load_samples(folder)
for number, sample in enumerate(samples):
    # A first byte picks the sample. The whole file is read once, so that all it imports is instrumented.
    (corpus / sample.name).write_bytes(bytes([number]) + sample.content)
    sample.status_with(sample.content)


def attempt(data):
    if data:
        samples[data[0] % len(samples)].status_with(data[1:])


for name, module in list(sys.modules.items()):
    for value in list(vars(module).values()) if name.startswith("ckptcheck.") else ():
        for function in vars(value).values() if isinstance(value, type) else [value]:
            if getattr(function, "__module__", None) == name and hasattr(function, "__code__"):
                atheris.instrument_func(function)

atheris.Setup([sys.argv[0], str(corpus), f"-artifact_prefix={corpus.parent}/", *flags], attempt)
atheris.Fuzz()

"""Small files that would unfold into gigabytes, or nest without end, are refused by name."""

import struct
import zipfile

import pytest

from ckptcheck.formats.pickles import reader
from tests.models import LanguageModel, save, write
from tests.support import ask

DEEP_HEADER = b'{"a":' + b"[" * 100_000


def archive(pickle, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile("m.pt", "w", method) as file:
        file.writestr("m/data.pkl", pickle)
        file.writestr("m/version", "3\n")
    return "m.pt"


@pytest.mark.parametrize(
    ("body", "says"),
    [(b"]", "stack"), (b"(", "stack"), (b"\x94", "memo"), (b"N0N0", "instructions")],
    ids=["lists", "marks", "memo", "idling"],
)
def test_a_pickle_that_only_grows_is_refused(monkeypatch, body, says):
    for name, limit in (("STACK_ENTRIES", 1000), ("MEMO_ENTRIES", 1000), ("INSTRUCTIONS", 200_000)):
        monkeypatch.setattr(reader, f"MAX_{name}", limit)
    answer = ask("inspect", archive(b"\x80\x04N" + body * 100_000 + b"."))
    assert answer.status == 2
    assert "past the limit" in answer["reason"] and says in answer["reason"]


def test_a_pickle_packed_to_a_thousandth_is_not_unpacked():
    answer = ask("inspect", archive(b"\x80\x02" + b"]" * 20_000_000 + b".", zipfile.ZIP_DEFLATED))
    assert "times its packed size" in answer["reason"]


@pytest.mark.parametrize(
    "pickle",
    [
        b"N" + b"\x85" * 200_000,
        b"]" * 200_000 + b"a" * 199_999,
        b"}N" + b"2\x86" * 100 + b"Ns",
        b"}q\0" + b"".join(b"}(X\1\0\0\0ah%cX\1\0\0\0bh%cuq%c" % (n, n, n + 1) for n in range(100)),
    ],
    ids=["deep tuple", "deep list", "key that doubles", "table that doubles"],
)
def test_a_pickle_that_nests_or_doubles_gets_an_answer(pickle):
    assert ask("diff", archive(b"\x80\x02" + pickle + b"."), save("new.pt", LanguageModel())).status in (1, 2)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", "[" * 100_000),
        ("a.toml", "a=" + "[" * 100_000),
        ("a.yaml", "a: " + "[" * 100_000),
        ("b.yaml", "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))),
        ("a.safetensors", struct.pack("<Q", len(DEEP_HEADER)) + DEEP_HEADER),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_text_that_nests_or_doubles_is_refused(name, content):
    answer = ask("diff", save("m.pt", LanguageModel()), write(name, content))
    assert name in (answer.get("reason") or answer.only("broken-file")["message"])

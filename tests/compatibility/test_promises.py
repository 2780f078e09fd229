"""Programs and files made for a release keep working. Files in stored/ are added to, and never changed."""

import shutil
from dataclasses import fields
from pathlib import Path

import pytest

from ckptcheck.locking.remarks import FACTS
from tests.compatibility.surface import PROMISED, surface
from tests.models import copy_fixtures
from tests.support import ask


@pytest.fixture
def _stored(_in_empty_folder):
    copy_fixtures()
    shutil.copytree(Path(__file__).with_name("stored"), ".", dirs_exist_ok=True)


def test_nothing_that_was_promised_is_gone():
    assert not set(PROMISED.read_text().splitlines()) - surface()


def test_nothing_is_public_by_accident():
    new = surface() - set(PROMISED.read_text().splitlines())
    assert not new, "if these are meant for good, run: python -m tests.compatibility.surface"


@pytest.mark.usefixtures("_stored")
@pytest.mark.parametrize("spec", ["spec-1.yaml", "spec-1.json"])
def test_a_stored_spec_still_knows_its_model_and_the_order_of_its_tokens(spec):
    answer = ask("diff", "old.pt", spec)
    answer.assert_clean()
    assert all(any(part in line for line in answer["checked"]) for part in ("tensors in", "settings of"))
    lines = Path("old-bin/dict.en.txt").read_text().splitlines(keepends=True)
    Path("old-bin/dict.en.txt").write_text("".join(reversed(lines)))
    ask("diff", "old.pt", spec).only("vocab-order")


@pytest.mark.usefixtures("_stored")
def test_a_stored_gate_still_runs_every_entry():
    answer = ask("check", "--config", "gate-1.toml")
    assert answer.rules == ["vocab-size", "vocab-size"]
    assert {"missing-file", "id-out-of-range"} <= {note["rule"] for note in answer.of("note")}


@pytest.mark.usefixtures("_stored")
@pytest.mark.parametrize("copy", ["fitted-1.pt", "fitted-1.safetensors"])
def test_a_stored_copy_still_knows_the_vocabulary_that_it_was_fitted_to(copy):
    # The old vocabulary lies beside it, and would otherwise pass for its own.
    answer = ask("diff", f"fitted/{copy}", "new-vocab.json")
    answer.assert_clean()
    assert any("token order" in line for line in answer["checked"])
    ask("diff", f"fitted/{copy}", "fitted/vocab.json").only("vocab-order")


@pytest.mark.usefixtures("_stored")
def test_a_stored_lock_still_answers_for_weights_data_and_vocabularies():
    shutil.copy("lock-1.json", "ckptcheck.lock")
    shutil.rmtree("tagger")
    for pattern in ("old.pt", "*/*.bin", "*/*.idx", "old-bin/*"):
        for path in list(Path().glob(pattern)):
            path.unlink()
    answer = ask("check", "--config", "locked-gate-1.toml")
    assert answer.rules == ["vocab-size", "vocab-size", "id-out-of-range"]
    assert all(entry["locked"] for entry in answer["entries"])
    assert any("all 3,258 ids" in line for line in answer["checked"])


def test_the_facts_that_a_lock_stores_keep_their_fields():
    promised = {
        "broken": {"damage", "advice", "intact_weights"},
        "tensors-not-in-shards": {"shards"},
        "only-as-variant": {"variant", "file"},
        "unsafe-pickle": {"globals"},
        "needs-classes": {"globals", "protocol", "modules"},
        "partial": {"form", "folder", "tensors"},
        "malformed": {"flaws"},
        "wider-ids": {"name", "dtype"},
    }
    for name, kept in promised.items():
        assert kept | {"path", "severity", "keys"} <= {field.name for field in fields(FACTS[name])}

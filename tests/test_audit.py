import json

import pytest
import torch

import ckptcheck
from ckptcheck.reports import json_report
from tests import audit
from tests.models import save
from tests.support import ROOT, ask, invoke


def caught():
    found = list(audit.faults)
    audit.faults.clear()
    return found


@pytest.mark.parametrize(
    "call",
    [lambda: ask("inspect", "m.pt"), lambda: invoke("inspect", "m.pt"), lambda: ckptcheck.inspect("m.pt")],
)
def test_a_report_that_breaks_the_schema_is_caught(call, monkeypatch):
    monkeypatch.setattr(json_report, "SCHEMA_VERSION", "one")
    call()
    (fault,) = caught()
    assert "$.schema" in fault


@pytest.mark.parametrize(
    ("line", "is_refused"),
    [
        ("ckptcheck fix 'a dir/old.pt' 'a dir/new.pt' -o out.pt", False),
        ("(cd 'a dir' && ckptcheck fix old.pt new.pt -o out.pt)", False),
        ("ckptcheck fix old.pt new.pt -o out.pt", True),
        ("ckptcheck fix 'a dir/old.pt' 'a dir/new.pt' --absent -o out.pt", True),
        ("ckptcheck reindex 'a dir", True),
    ],
)
def test_an_offer_that_fails_when_pasted_is_caught(line, is_refused, tmp_path):
    (tmp_path / "a dir").mkdir()
    save("a dir/old.pt", {"module.a.weight": torch.ones(2)})
    save("a dir/new.pt", {"a.weight": torch.ones(2)})
    audit.audit_offers([line])
    assert len(caught()) == is_refused
    assert not list(tmp_path.rglob("out.pt"))


@pytest.mark.parametrize("path", sorted(ROOT.glob("ckptcheck/schemas/*.json")), ids=lambda path: path.name)
def test_no_schema_has_a_key_twice(path):
    def table(pairs):
        names = [name for name, _ in pairs]
        assert not {name for name in names if names.count(name) > 1}

    json.loads(path.read_text(), object_pairs_hook=table)

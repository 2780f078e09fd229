import pytest

from ckptcheck.records.findings import RULES
from ckptcheck.reports import explanations
from tests.support import ROOT, invoke


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_has_its_cause_symptom_look_alikes_and_fixes(rule):
    text = invoke("explain", rule).stdout
    assert text.startswith(f"{rule}: ")
    for heading in ("What you would otherwise see", "Healthy look-alikes", "Fixes"):
        assert text.partition(f"\n{heading}:\n")[2].strip()


def test_no_explanation_is_left_over():
    assert {path.stem.replace("_", "-") for path in (ROOT / "ckptcheck/rules").glob("*.md")} == set(RULES)


def test_the_rules_page_is_current():
    page = (ROOT / "docs/rules.md").read_text(encoding="utf-8")
    assert page == explanations.page(), "run scripts/write-rules-page"


def test_without_a_rule_it_lists_them():
    assert [line.split()[0] for line in invoke("explain").stdout.splitlines()] == list(RULES)


def test_an_error_message_leads_to_its_rule():
    assert invoke("explain", "device-side assert triggered").stdout.startswith("id-out-of-range")


def test_a_misspelt_rule_gets_a_suggestion():
    result = invoke("explain", "vocab-sise")
    assert result.exit_code == 2
    assert "the nearest is vocab-size" in result.output


@pytest.mark.parametrize(
    ("pasted", "rule"),
    [
        ("ValueError: Can't find a valid checkpoint at /scratch/out/checkpoint-9000", "missing-file"),
        (
            "[rank0]: PytorchStreamReader failed reading zip archive: failed finding central directory",
            "broken-file",
        ),
    ],
)
def test_a_pasted_error_finds_its_rule_whatever_names_it_holds(pasted, rule):
    assert [line.split()[0] for line in invoke("explain", pasted).stdout.splitlines()] == [rule]

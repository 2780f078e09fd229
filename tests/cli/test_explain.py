import pytest

from ckptcheck.records.findings import GAP_CODES, RULES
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


@pytest.mark.parametrize(
    ("line", "rules"),
    [
        (
            "\tsize mismatch for wte.weight: copying a param with shape torch.Size([9, "
            "4]) from checkpoint, the shape in current model is torch.Size([10, 4]).",
            {"shape-mismatch", "vocab-size"},
        ),
        ('Missing key(s) in state_dict: "conv1.weight", "bn1.weight", "bn1.running_mean".', {"missing-keys"}),
        (
            "safetensors_rust.SafetensorError: Error while deserializing header: HeaderTooLarge",
            {"broken-file"},
        ),
        ("[rank0]: FileNotFoundError: [Errno 2] No such file or directory: 'out/ckpt.pt'", {"missing-file"}),
        (
            "Indexing.cu:1289: block: [312,0,0], thread: "
            "[64,0,0] Assertion `srcIndex < srcSelectDimSize` failed.",
            {"id-out-of-range"},
        ),
        ("NotImplementedError: Cannot copy out of meta tensor; no data!", {"partial-checkpoint"}),
    ],
)
def test_a_line_from_a_traceback_leads_to_its_rules(line, rules):
    listed = {row.split()[0] for row in invoke("explain", line).stdout.splitlines()}
    assert rules <= listed and len(listed) <= 5


def test_a_message_of_no_rule_is_not_taken_for_a_misspelled_one():
    assert "no rule is known to give" in invoke("explain", "ZeroDivisionError: division by zero").output


def test_every_gap_is_explained():
    assert tuple(explanations.GAPS) == GAP_CODES
    assert "--ignore token-order" in invoke("explain", "token-order").stdout

"""The labels of the batches that a dry run sees."""

import pytest

from tests.dryrun.running import PRELUDE, line_of, run_script

# The parts of transformers that the dry run looks at, which save the seconds that its import takes.
LANGUAGE_MODEL = """\
from types import SimpleNamespace
class Model(nn.Embedding):
    generation_config = SimpleNamespace(eos_token_id=2)
    def can_generate(self):
        return True
    def forward(self, input_ids, labels, attention_mask=None):
        return nn.functional.cross_entropy(super().forward(input_ids).flatten(0, 1), labels.flatten())
def train(**batch):
    Model(9, 9).cuda()(**{name: torch.tensor([row]).cuda() for name, row in batch.items()}).backward()
    optimizer.step()
"""


@pytest.mark.parametrize(
    ("labels", "rules"),
    [
        ([-100, 5, 2, -100], []),
        ([-100] * 4, ["ignored-labels"]),
        ([-100, 5, -100, 0], ["special-token", "special-token"]),
        ([5, 2, -100], ["shape-mismatch"]),
    ],
)
def test_each_cause_in_a_batchs_labels_is_one_finding(labels, rules):
    call = f"train(input_ids=[1, 5, 2, 0], attention_mask=[1, 1, 1, 0], labels={labels})"
    answer = run_script(call, prelude=PRELUDE + LANGUAGE_MODEL)
    assert answer.rules == rules
    assert all(line_of(found).startswith("Model(9, 9)") for found in answer.alarms)


def test_the_scripts_own_tokenizer_tells_the_start_and_the_pad_token():
    script = """
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast
    words = Tokenizer(models.WordLevel({str(index): index for index in range(9)}, "0"))
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, bos_token="1", eos_token="2")
    tokenizer.add_special_tokens({"pad_token": "[PAD]"})
    train(input_ids=[1, 1, 2, tokenizer.pad_token_id], labels=[1, 1, 2, -100])
    """
    found = {
        each["rule"]: each["message"] for each in run_script(script, prelude=PRELUDE + LANGUAGE_MODEL).alarms
    }
    assert "pad token" in found["id-out-of-range"] and "twice" in found["special-token"]

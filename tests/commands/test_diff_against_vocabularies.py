import argparse

import pytest

from tests.models import LanguageModel, hollow, save, words, write, write_dictionary, write_vocabulary
from tests.support import ask


def fairseq_checkpoint(rows, **settings):
    tensors = {name: hollow(size, 4) for name, size in rows.items()}
    return save(
        "run/old.pt", {"model": tensors, "args": argparse.Namespace(**settings), "optimizer_history": []}
    )


@pytest.mark.parametrize("place", ["given", "inside", "beside", "saved path"])
def test_equal_sizes_in_another_order_are_caught_wherever_the_old_vocabulary_is(place):
    tokens = words(37)
    extras = {
        "inside": {"vocab": {token: index for index, token in enumerate(tokens)}},
        "saved path": {"args": {"vocab_file": "kept/words.json"}},
    }
    save("run/old.pt", {"model": LanguageModel().state_dict(), **extras.get(place, {})})
    write_vocabulary("run/vocab.json" if place == "beside" else "kept/words.json", tokens)
    write_vocabulary("new.json", [*tokens[:34], *reversed(tokens[34:])])
    flags = ["--old-vocab", "kept/words.json"] if place == "given" else []

    finding = ask("diff", "run/old.pt", "new.json", *flags).only("vocab-order")

    assert finding["data"]["moved"] == 2
    assert finding["keys"] == ["embed_tokens.weight", "lm_head.weight", "lm_head.bias"]


def test_a_replaced_token_is_caught_though_nothing_moved():
    write_vocabulary("old.json", words(37))
    write_vocabulary("new.json", [*words(36), "other"])
    answer = ask("diff", save("run/m.pt", LanguageModel()), "new.json", "--old-vocab", "old.json")
    assert answer.only("vocab-order")["data"]["moved"] == 0


@pytest.mark.parametrize("path", ["elsewhere/vocab.json", "vocab.json"], ids=["not found", "the same file"])
def test_order_is_never_passed_without_an_old_vocabulary(path):
    answer = ask("diff", save("m.pt", LanguageModel()), write_vocabulary(path, words(37)))
    answer.assert_clean()
    assert answer.skips("--old-vocab")
    assert not any("order" in line for line in answer["checked"])


def test_rows_that_the_code_added_to_the_old_vocabulary_are_added_to_the_new():
    write_vocabulary("old.json", words(35))
    save("run/m.pt", LanguageModel(vocab=37))
    ask(
        "diff", "run/m.pt", write_vocabulary("same.json", words(35)), "--old-vocab", "old.json"
    ).assert_clean()
    answer = ask("diff", "run/m.pt", write_vocabulary("new.json", words(37)), "--old-vocab", "old.json")
    assert answer.only("vocab-size")["data"]["target"] == 39


@pytest.mark.parametrize(
    ("rows", "severities"), [(64, []), (38, ["warning"]), (50, ["error"]), (30, ["error"])]
)
def test_spare_rows_are_judged_by_how_much_they_look_like_padding(rows, severities):
    answer = ask("diff", save("run/m.pt", LanguageModel(vocab=rows)), write_vocabulary("v.json", words(37)))
    assert [finding["severity"] for finding in answer.alarms] == severities


def test_a_width_equal_to_the_vocabulary_is_not_taken_for_it():
    answer = ask(
        "diff", save("run/m.pt", LanguageModel(vocab=20, inner=20)), write_vocabulary("v.json", words(30))
    )
    assert answer.only("vocab-size")["keys"] == ["embed_tokens.weight", "lm_head.weight", "lm_head.bias"]


@pytest.mark.parametrize(
    ("settings", "added"),
    [
        ({"task": "language_modeling"}, 0),
        ({"task": "masked_lm"}, 1),
        ({"task": "translation_from_pretrained_bart", "langs": "de,en,fr"}, 4),
        ({"task": "multilingual_denoising", "langs": "de,en", "add_lang_token": True}, 3),
        ({"task": "multilingual_translation", "lang_pairs": "de-en,fr-en", "decoder_langtok": True}, 3),
        ({"task": "translation_multi_simple_epoch", "langs": ["de", "en"], "lang_tok_style": "mbart"}, 3),
    ],
)
def test_rows_that_a_task_adds_at_run_time_are_counted(settings, added):
    fairseq_checkpoint({"decoder.embed_tokens.weight": 24 + added}, **settings)
    ask("diff", "run/old.pt", write_dictionary("same/dict.txt", words(20))).assert_clean()
    finding = ask("diff", "run/old.pt", write_dictionary("more/dict.txt", words(21))).only("vocab-size")
    assert (finding["severity"], finding["data"]["target"]) == ("error", 25 + added)


def test_spare_rows_under_a_task_that_is_not_known_are_only_a_warning():
    fairseq_checkpoint({"decoder.embed_tokens.weight": 9000}, task="caption")
    answer = ask("diff", "run/old.pt", write_dictionary("dict.txt", words(20)))
    assert answer.only("vocab-size")["severity"] == "warning"


def test_a_joined_dictionary_is_one_finding():
    rows = {"encoder.embed_tokens.weight": 24, "decoder.embed_tokens.weight": 24}
    fairseq_checkpoint(rows, source_lang="de", target_lang="en")
    for language in ("de", "en"):
        write_dictionary(f"bin/dict.{language}.txt", words(28))
    assert ask("diff", "run/old.pt", "bin").only("vocab-size")["keys"] == list(rows)


def test_saved_languages_outrank_the_direction_in_file_names():
    rows = {"encoder.embed_tokens.weight": 14, "decoder.embed_tokens.weight": 24}
    fairseq_checkpoint(rows, source_lang="en", target_lang="de")
    write_dictionary("bin/dict.de.txt", words(20))
    write_dictionary("bin/dict.en.txt", words(10))
    write("bin/train.de-en.de.idx", "")
    ask("diff", "run/old.pt", "bin").assert_clean()


def test_a_vocabulary_that_fits_no_embedding_is_not_a_pass():
    save("m.pt", {"conv.weight": hollow(4, 3, 3, 3)})
    assert ask("diff", "m.pt", write_vocabulary("v.json", words(9))).status == 2

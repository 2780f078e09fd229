"""Each input of a command ends as compared, harmless or a gap, whatever flag names it."""

import json
import os
import pickle
import shutil
from argparse import Namespace
from pathlib import Path

import numpy
import pytest
from safetensors.numpy import save_file

from ckptcheck.records.source import Source
from tests.models import LanguageModel, copy_fixtures, save, words, write_vocabulary
from tests.shell.files import launch, weights, write
from tests.support import ask

TRAIN = "python train.py"
ROWS = "".join(json.dumps({"text": f"w{n} w2 w3 w4"}) + "\n" for n in range(3))


def model_folder(path="base"):
    import tokenizers

    config = {
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
        "vocab_size": 20,
        "hidden_size": 8,
    }
    write(f"{path}/config.json", json.dumps({**config, "num_hidden_layers": 1}))
    shapes = {"model.embed_tokens.weight": (20, 8), "model.layers.0.input_layernorm.weight": (8,)}
    save_file(
        {name: numpy.ones(shape, "float32") for name, shape in shapes.items()}, f"{path}/model.safetensors"
    )
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({w: n for n, w in enumerate(words(20))}, "w0")
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(f"{path}/tokenizer.json")
    write(
        f"{path}/tokenizer_config.json", '{"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "w1"}'
    )
    return [f"{path}/{name}" for name in ("config.json", "model.safetensors", "tokenizer.json")]


def tagger(largest_tag=4):
    for name, size in (("word_vocab.pkl", 30), ("pos_vocab.pkl", 5)):
        Path(name).write_bytes(pickle.dumps({f"{name[0]}{n}": n for n in range(size)}))
    numpy.savez("train.npz", inputs=numpy.full((4, 3), 29), input_pos=numpy.full((4, 3), largest_tag))
    return f"{TRAIN} --feed train.npz --lexicon word_vocab.pkl --extra pos_vocab.pkl", os.listdir()


def fairseq():
    copy_fixtures()
    shutil.copytree("old-bin", "same-bin")
    names = [name for name in os.listdir("same-bin") if name.startswith(("dict", "train", "valid"))]
    line = "fairseq-train same-bin --arch transformer --finetune-from-model old.pt"
    return line, ["old.pt", "same-bin", *(f"same-bin/{name}" for name in names)]


def trainer():
    write("train.py", "AutoModel.from_pretrained(name)")
    write("rows.jsonl", ROWS), write("zero.json", '{"zero_optimization": {"stage": 2}}')
    flags = "--model_name_or_path base --train_file rows.jsonl --deepspeed zero.json --output_dir out"
    return f"{TRAIN} {flags} --logging_dir logs/a", [*model_folder(), "base", "rows.jsonl", "zero.json"]


def llama_factory():
    write("data/rows.jsonl", ROWS)
    write(
        "data/dataset_info.json",
        json.dumps({"mine": {"file_name": "rows.jsonl", "columns": {"prompt": "text"}}}),
    )
    write(
        "run.yaml",
        "model_name_or_path: base\nstage: pt\nfinetuning_type: full\ndataset: mine\noutput_dir: out",
    )
    return "llamafactory-cli train run.yaml", [*model_folder(), "data/rows.jsonl", "data/dataset_info.json"]


def axolotl():
    write("a.jsonl", ROWS), write("b.jsonl", ROWS)
    sets = "datasets:\n- {path: a.jsonl, type: completion}\n"
    sets += "- {path: json, data_files: [b.jsonl], type: completion}"
    write("run.yaml", f"base_model: ./base\n{sets}\ndataset_prepared_path: last/run\noutput_dir: ./out")
    return "axolotl train run.yaml", [*model_folder(), "a.jsonl", "b.jsonl"]


def own_script():
    save("runs/last.pt", {"model": LanguageModel().state_dict(), "args": Namespace(num_heads=2)})
    write("corpus/train.jsonl", ROWS), write("corpus/valid.jsonl", ROWS)
    write(
        "train.py",
        """
        parser.add_argument("--num-heads", type=int, default=2)
        parser.add_argument("--start", default="runs/last.pt")
        parser.add_argument("--corpus-dir", default="corpus")
        parser.add_argument("--target", default="new/model.pt")
        args = parser.parse_args()
        batches = Corpus(args.corpus_dir)
        model.load_state_dict(torch.load(args.start)["model"])
        torch.save(model.state_dict(), args.target)
        """,
    )
    return TRAIN, ["runs/last.pt", "corpus", "corpus/train.jsonl"]


def constants_and_overrides():
    write(
        "train.py",
        """
        dataset = "web"
        init_from = "scratch"
        exec(open("overrides.py").read())
        if init_from == "resume":
            torch.load("gone.pt")
        for split in ["train", "val"]:
            ids = np.memmap(os.path.join("data", dataset, f"{split}.bin"), mode="r")
        loss.backward()
        """,
    )
    write("overrides.py", "pass"), write("small.py", "dataset = 'plays'")
    write_vocabulary("data/plays/vocab.json", words(9))
    for split in ("train", "val"):
        (numpy.arange(101, dtype="uint16") % 9).tofile(f"data/plays/{split}.bin")
    return f"{TRAIN} small.py", [
        "small.py",
        *(f"data/plays/{n}" for n in ("train.bin", "val.bin", "vocab.json")),
    ]


def remove(path):
    shutil.rmtree(path) if os.path.isdir(path) else os.remove(path)


def leave_a_dead_link(path):
    remove(path)
    os.symlink("nowhere", path)


def empty(path):
    is_folder = os.path.isdir(path)
    remove(path)
    os.mkdir(path) if is_folder else Path(path).touch()


def cut(path):
    if os.path.isdir(path):
        return empty(path)
    return os.truncate(path, os.path.getsize(path) // 2 | 1)


def leave_a_pointer(path):
    remove(path)
    write(path, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 99\n")


def is_complete_and_quiet(answer):
    return answer.status == 0 and answer["complete"] and not answer.alarms


@pytest.mark.parametrize(
    "set_up", [tagger, fairseq, trainer, llama_factory, axolotl, own_script, constants_and_overrides]
)
def test_a_healthy_set_up_is_complete_and_stops_being_so_when_any_input_breaks(set_up, tmp_path_factory):
    line, inputs = set_up()
    healthy = launch(line)
    assert is_complete_and_quiet(healthy), healthy
    kept, passed = tmp_path_factory.mktemp("kept") / "input", []
    for path in inputs:
        for damage in (remove, leave_a_dead_link, empty, cut, leave_a_pointer):
            shutil.copytree(path, kept) if os.path.isdir(path) else shutil.copy2(path, kept)
            damage(path)
            if is_complete_and_quiet(ask("launch", "train.sh")):
                passed.append((path, damage.__name__))
            if os.path.lexists(path):
                remove(path)
            shutil.move(kept, path)
    assert passed == []


@pytest.mark.parametrize("set_up", [tagger, fairseq, axolotl])
def test_an_input_that_may_not_be_read_is_an_error(set_up, monkeypatch):
    line, inputs = set_up()
    write("train.sh", line)
    real_open, real_read = Source.open, Source.read
    for path in filter(os.path.isfile, inputs):

        def unless_locked(call, path=path):
            def guarded(source, *rest):
                if os.path.abspath(source.path) == os.path.abspath(path):
                    raise PermissionError(13, "Permission denied", source.path)
                return call(source, *rest)

            return guarded

        monkeypatch.setattr(Source, "open", unless_locked(real_open))
        monkeypatch.setattr(Source, "read", unless_locked(real_read))
        answer = ask("launch", "train.sh")
        assert answer.status == 1 and "permission denied" in answer.alarms[0]["message"], (path, answer)


def test_ids_are_compared_with_their_vocabulary_under_any_flags():
    finding = launch(tagger(largest_tag=5)[0]).only("id-out-of-range")
    assert (finding["severity"], finding["data"]["field"]) == ("error", "input_pos")


def test_ids_are_compared_with_a_stated_size():
    numpy.save("train.npy", numpy.full((2, 3), 50))
    answer = launch(f"{TRAIN} --data train.npy --vocab_size 51")
    assert is_complete_and_quiet(answer), answer
    launch(f"{TRAIN} --data train.npy --vocab_size 50").only("id-out-of-range")


def test_two_vocabularies_are_compared_unless_they_are_two_sides():
    write_vocabulary("a.json", words(9)), write_vocabulary("b.json", words(9)[::-1])
    launch(f"{TRAIN} --first a.json --second b.json").only("vocab-order")
    launch(f"{TRAIN} --src_vocab a.json --tgt_vocab b.json").assert_clean()


@pytest.mark.parametrize(
    "word",
    [
        "--netG gone.pth",
        "MODEL.WEIGHT=a/gone.pth",
        "--lexicon gone_vocab.pkl",
        "--saved_model gone.pt",
        "--feed gone.h5",
    ],
)
def test_what_looks_like_an_input_and_is_absent_is_reported(word):
    assert launch(f"{TRAIN} {word}").only("missing-file")["severity"] == "warning"


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        ("", "--checkpoint_dir new/run"),
        ("", "--save_to new.pt --log_file a/run.txt --results r.json"),
        ("parser.add_argument('--net'); torch.save(model, args.net)", "--net new.pt"),
        ("parser.add_argument('--checkpoint'); torch.save(model, args.checkpoint)", "--checkpoint new.pt"),
    ],
)
def test_what_the_command_plainly_writes_is_no_gap(source, flags):
    write("train.py", source), write("rows.jsonl", ROWS)
    assert is_complete_and_quiet(launch(f"{TRAIN} --data rows.jsonl {flags}"))


@pytest.mark.parametrize(
    "flags",
    ["--data rows.jsonl --blob a.xyz", "--data rows.jsonl --resume", "--dataset cifar", "--data 'x/*.tar'"],
)
def test_what_cannot_be_read_or_found_is_a_gap(flags):
    write("rows.jsonl", ROWS)
    Path("a.xyz").write_bytes(b"\0\1\2\3" * 9)
    answer = launch(f"{TRAIN} {flags}")
    assert not answer["complete"] and not answer.alarms


def test_weights_that_met_nothing_are_a_gap_with_the_command_that_closes_it():
    weights("a.safetensors"), write("train.py", "pass")
    [gap] = [gap for gap in launch(f"{TRAIN} --netG a.safetensors")["skipped"] if gap["matters"]]
    assert (gap["code"], gap["command"]) == (
        "restore",
        "ckptcheck launch --build train.sh",
    )


@pytest.mark.parametrize(
    ("source", "is_missed"),
    [
        ("torch.load('gone.pt')", True),
        ("def main():\n    Net.from_pretrained(Path('.') / 'a' / 'b' / 'gone')\nmain()", True),
        ("p.add_argument('--w', default='gone'); args = p.parse_args(); torch.load(f'{args.w}.pt')", True),
        ("# torch.load('gone.pt')", False),
        ("if os.path.exists('gone.pt'):\n    torch.load('gone.pt')", False),
        ("if not os.path.exists('gone.pt'):\n    fetch()\ntorch.load('gone.pt')", False),
        ("torch.save(model, 'gone.pt')\ntorch.load('gone.pt')", False),
        ("trainer.fit(model)\ntorch.load('gone.pt')", False),
        ("try:\n    torch.load('gone.pt')\nexcept OSError:\n    pass", False),
        ("p.add_argument('--go', action='store_true')\nif args.go:\n    torch.load('gone.pt')", False),
        ("def unused():\n    torch.load('gone.pt')", False),
    ],
)
def test_a_path_in_the_code_is_missed_only_where_it_is_surely_opened(source, is_missed):
    write("train.py", source)
    assert ask("launch", "train.py").rules == (["missing-file"] if is_missed else [])


def test_a_default_is_compared_with_the_saved_setting_at_its_own_line():
    own_script()
    write("train.py", Path("train.py").read_text().replace("default=2", "default=4"))
    finding = ask("launch", "train.py").only("setting-changed")
    assert (finding["severity"], finding["path"], finding["line"]) == ("warning", "train.py", 1)
    ask("launch", "train.py", "--", "--num-heads", "2").assert_clean()


def test_a_comment_does_not_resize_an_embedding():
    line, _ = trainer()
    write_vocabulary("grown.json", words(24))
    write("train.py", "AutoModel.from_pretrained(name)  # no resize_token_embeddings")
    assert launch(f"{line} --tokenizer_name grown.json").only("vocab-size")["severity"] == "error"


def test_a_model_folder_is_compared_with_its_own_config():
    line, _ = trainer()
    write(
        "base/config.json",
        Path("base/config.json").read_text().replace('"hidden_size": 8', '"hidden_size": 6'),
    )
    assert "hidden_size" in launch(line).alarms[0]["message"]


def test_a_data_set_that_is_not_registered_is_named_with_the_one_that_was_meant():
    line, _ = llama_factory()
    assert launch(f"{line} dataset=minee").only("missing-file")["data"]["suggestion"] == "mine"


def test_torchtune_follows_its_data_files():
    write("run.yaml", "checkpointer: {checkpoint_dir: .}\ndataset:\n  source: json\n  data_files: gone.json")
    finding = ask("launch", "run.yaml").only("missing-file")
    assert (finding["line"], finding["data"]["file"]) == (4, "gone.json")


@pytest.mark.parametrize(
    ("flags", "gone", "says"),
    [("", "dict.de.txt", "dict.de.txt"), ("", "train.*", "the train split"), ("-s fr -t en", "x", "fr-en")],
)
def test_a_data_bin_must_hold_what_the_task_loads(flags, gone, says):
    line, _ = fairseq()
    for path in Path("same-bin").glob(gone):
        path.unlink()
    assert says in launch(f"{line} {flags}").only("missing-file")["message"]


def test_fairseq_takes_only_its_own_checkpoints():
    line, _ = fairseq()
    save("old.pt", LanguageModel())
    assert "not saved by fairseq" in launch(line).only("broken-file")["message"]


@pytest.mark.parametrize(("saved_at", "is_complete"), [(20, True), (5, False)])
def test_a_resume_is_incomplete_if_its_vocabulary_has_been_written_since(saved_at, is_complete):
    model = LanguageModel()
    rows = len(next(model.parameters()))
    save("out/a.pt", {"model": model.state_dict(), "args": Namespace(num_heads=2)})
    write_vocabulary("data/vocab.json", words(rows))
    os.utime("data/vocab.json", (10, 10)), os.utime("out/a.pt", (saved_at, saved_at))
    answer = launch(f"{TRAIN} --resume out/a.pt --vocab data/vocab.json --num_heads 2")
    assert (answer.alarms, answer["complete"]) == ([], is_complete)


def test_a_model_folder_is_opened_under_a_flag_that_may_say_where_to_save():
    model_folder(), write("rows.jsonl", ROWS)
    cut("base/model.safetensors")
    launch(f"{TRAIN} --model_path base --data rows.jsonl").only("broken-file")


def test_an_empty_folder_is_an_error_only_where_data_is_expected():
    write("rows.jsonl", ROWS), os.mkdir("place")
    launch(f"{TRAIN} --data place").only("broken-file")
    answer = launch(f"{TRAIN} --data rows.jsonl --scratch_dir place")
    assert not answer.alarms and answer.skips("place is empty")

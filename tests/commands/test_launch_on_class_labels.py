"""The labels in a command's data against the number of classes or speakers that it allows for."""

import json
import shlex
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import transformers
from PIL import Image

from ckptcheck.commands.launch import label_search, labels
from ckptcheck.compare.run.facts import IdInBatch
from ckptcheck.records.run import IdFault
from ckptcheck.rules import finding_of
from tests.support import ask

# A loader that takes the labels as they are.
PLAIN = "import sys\nrows = open(sys.argv[2]).readlines()\n"
FOLDERS = "import sys, torchvision\ndata = torchvision.datasets.ImageFolder(sys.argv[2])\n"
# One that lies in a library.
ELSEWHERE = "import engine\nengine.fit()\n"


def put(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content)
    return path


def lines(path, rows):
    return put(path, "".join(f"{row}\n" for row in rows))


def picture(path, values=(0,)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.array([list(values)], np.uint8)).save(path)


def folders(top, names):
    for name in names:
        picture(f"{top}/{name}/0.jpg")
    return top


def launch(words, code=PLAIN):
    put("train.py", code)
    return ask("launch", "--", "python", "train.py", *shlex.split(words))


def assert_quiet(answer):
    assert (answer.status, answer.alarms, answer["complete"]) == (0, [], True), answer


def assert_open(answer, text):
    assert (answer.alarms, answer["complete"]) == ([], False) and answer.skips(text), answer


FORMS = {
    "spaces.txt": lambda n, label: f"my photos/{n}.jpg {label}",
    "frames.txt": lambda n, label: f"clips/{n} {120 + n} {label}",
    "tabs.txt": lambda n, label: f"row {n}, in words\t{label}",
    "first.tsv": lambda n, label: f"{label}\trow {n}, in words",
    "quoted.csv": lambda n, label: f'"row {n}, in words",{label}',
    "rows.jsonl": lambda n, label: json.dumps({"text": f"row {n}", "label": label}),
    "rows.json": lambda n, label: json.dumps({"text": f"row {n}", "label": label}),
}


@pytest.mark.parametrize("name", FORMS)
def test_ids_from_one_are_found_in_each_form_of_list(name):
    lines(name, (FORMS[name](n, n % 3 + 1) for n in range(12)))
    found = launch(f"--train_file {name} --num_classes 3").only("id-out-of-range")
    assert (found["severity"], found["data"]["max"]) == ("error", 3)
    assert found["data"]["first"][0] == {"path": name, "line": 3, "value": 3}
    assert "numbered from 1" in str(found)
    assert_quiet(launch(f"--train_file {name} --num_classes 4"))


def test_ids_are_found_in_arrays_and_tables():
    np.save("train_labels.npy", np.array([0, 1, 3]))
    pq.write_table(pa.table({"text": ["a", "b", "c"], "label": [0, 1, 3]}), "train.parquet")
    put("array.json", json.dumps([{"file": "a.jpg", "label": 3}, {"file": "b.jpg", "label": 0}], indent=1))
    for name in ("train_labels.npy", "train.parquet", "array.json"):
        assert launch(f"--train_file {name} --num_classes 3").only("id-out-of-range")["data"]["max"] == 3
        assert_quiet(launch(f"--train_file {name} --num_classes 4"))


@pytest.mark.parametrize(
    ("words", "code", "origin"),
    [
        ("--config run.yaml", PLAIN, "MODEL.N_CLASSES at run.yaml:2"),
        ("", f"{PLAIN}NUM_CLASSES = 2\nnet = Net(num_classes=NUM_CLASSES)\n", "NUM_CLASSES at train.py:3"),
        ("", f"{PLAIN}p.add_argument('--nb-classes', default=2)\n", "--nb-classes at train.py:3"),
        ("--names pets.names", PLAIN, "pets.names"),
    ],
)
def test_a_count_is_named_with_its_place(words, code, origin):
    put("run.yaml", "MODEL:\n  N_CLASSES: 2\n")
    lines("pets.names", ["cat", "dog"])
    lines("data/train.txt", ["a.jpg 0", "b.jpg 2"])
    found = launch(f"--train_file data/train.txt {words}", code).only("id-out-of-range")
    assert f"{origin} has 2 classes" in found["message"]


@pytest.mark.parametrize(
    "code",
    [
        "label = int(cells[1]) - 1",
        "labels -= 1",
        "index = {label: n for n, label in enumerate(sorted(found))}",
        "y = LabelEncoder().fit_transform(y)",
    ],
)
def test_a_loader_that_may_renumber_makes_a_gap(code):
    lines("train.txt", ["a.jpg 1", "b.jpg 2"])
    put("datasets/pets.py", code)
    answer = launch("--train_file train.txt --num_classes 2", f"{PLAIN}from datasets import pets\n")
    assert_open(answer, "may renumber")


def test_an_error_needs_the_loader_at_hand():
    lines("train.txt", ["a.jpg 1", "b.jpg 2"])
    words = "--train_file train.txt --num_classes 2"
    assert launch(words, ELSEWHERE).only("id-out-of-range")["severity"] == "warning"
    assert launch(words, f"{PLAIN}last = len(labels) - 1\n").only("id-out-of-range")["severity"] == "error"


def test_what_is_no_count_or_no_label_raises_no_alarm():
    lines("train.txt", ["a.jpg 0", "b.jpg 7", "c.jpg -1"])
    assert_quiet(launch("--train_file train.txt --nc 3"))
    assert_quiet(launch("--train_file train.txt --num_classes 1"))
    assert_quiet(launch("--train_file train.txt --num_classes 8 --ignore_index -1"))
    assert_quiet(launch("--train_file train.txt", f"{PLAIN}num_classes = 2\nnum_classes = len(rows)\n"))
    lines("prose.txt", (f"It was the year {1900 + n % 2}" for n in range(20)))
    lines("lengths.txt", (f"{n}.wav\t{16000 + n}" for n in range(20)))
    lines("ages.csv", ["file,age", *(f"{n}.jpg,{30 + n % 2}" for n in range(20))])
    for name in ("prose.txt", "lengths.txt", "ages.csv"):
        assert_quiet(launch(f"--train_file {name}"))
        assert_open(launch(f"--train_file {name} --num_classes 3"), f"none were found in {name}")


def test_several_counts_must_all_agree_for_an_answer():
    lines("train.txt", ["a.jpg 0", "b.jpg 4"])
    words = "--train_file train.txt --config run.yaml"
    put("run.yaml", "head: {num_classes: 5}\nbackbone: {num_classes: 1000}\n")
    assert_quiet(launch(words))
    put("run.yaml", "head: {num_classes: 3}\nbackbone: {num_classes: 1000}\n")
    assert_open(launch(words), "which go together")


def test_a_delimiter_in_the_text_is_found_with_its_line():
    rows = [f"row {n}\t{n % 2}" for n in range(20)]
    lines("set/class.txt", ["good", "bad"])
    lines("set/train.txt", rows)
    assert_quiet(ask("vocab", "set"))
    for text, severity in (("in\t1999\twords\t1", "error"), ("in\twords\t1", "warning")):
        lines("set/train.txt", [*rows, text])
        for answer in (ask("vocab", "set"), launch("--train_file set/train.txt")):
            found = answer.only("id-out-of-range")
            assert found["severity"] == severity
            assert "set/train.txt:21" in str(found) and "a tab within the text" in str(found)


@pytest.mark.parametrize("row", ["{n}.wav|{speaker}|Good day.", "{n}.wav|Good day.|{speaker}"])
def test_speakers_meet_their_own_count(row):
    lines("train.txt", (row.format(n=n, speaker=11 + n % 2) for n in range(6)))
    found = launch("--train_file train.txt --n_speakers 2 --num_classes 50").only("id-out-of-range")
    assert "--n_speakers has 2 speakers" in found["message"]
    assert_quiet(launch("--train_file train.txt --n_speakers 13"))
    assert_quiet(launch("--train_file train.txt --n_speakers 0"))
    assert ask("vocab", "train.txt", "--field", "speaker=2").rules == ["id-out-of-range"]


def encoder(kind=transformers.BertModel, **more):
    sizes = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
    kind(transformers.BertConfig(vocab_size=5, **sizes, **more)).save_pretrained("bert")
    lines("bert/vocab.txt", ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"])


def test_tags_by_name_are_counted_against_a_model_s_config():
    row = {"tokens": ["a", "b", "c", "d"], "pos_tags": ["N", "V", "A", "P"], "ner_tags": ["O", "O", "B", "I"]}
    lines("train.json", [json.dumps(row)] * 3)
    words = "--model_name_or_path bert --train_file train.json"
    code = f"{PLAIN}AutoModelForTokenClassification.from_pretrained(name{{}})\n"
    encoder()
    assert "sets no labels" in launch(words, code.format("")).only("vocab-size")["message"]
    encoder(num_labels=3)
    found = launch(f"{words} --task_name pos", code.format("")).only("vocab-size")
    assert (found["severity"], found["data"]["target"]) == ("error", 4)
    assert_quiet(launch(f"{words} --task_name ner", code.format("")))
    assert_open(launch(words, code.format("")), "which go together")
    sized = code.format(", num_labels=len(tags)")
    assert_quiet(launch(f"{words} --task_name pos", sized))
    encoder(transformers.BertForTokenClassification, num_labels=3)
    assert launch(f"{words} --task_name pos", sized).rules == ["vocab-size"]
    assert_quiet(launch(f"{words} --task_name pos --ignore_mismatched_sizes", sized))
    assert ask("vocab", "train.json", "--checkpoint", "bert").rules == ["vocab-size"]


def test_names_count_once_over_all_splits_and_several_to_a_cell_are_no_classes():
    lines("train.txt", (f"word{n} {'OBI'[n % 3]}" for n in range(12)))
    lines("dev.txt", (f"word{n} {'OBE'[n % 3]}" for n in range(12)))
    words = "--train_file train.txt --val_file dev.txt --num_tags"
    assert launch(f"{words} 3").only("vocab-size")["data"]["target"] == 4
    assert_quiet(launch(f"{words} 4"))
    lines("train.csv", ["file,labels", "a,cat", "b,dog", "c,cat dog"])
    assert_quiet(launch("--train_file train.csv --num_classes 2"))


def test_a_hidden_folder_is_one_finding_where_the_loader_counts_it():
    for split in ("train", "val"):
        folders(f"pets/{split}", ["cat", "dog"])
    assert_quiet(launch("--data pets --num_classes 2", FOLDERS))
    assert_quiet(launch("--data pets --num_classes 1000", FOLDERS))
    for split in ("train", "val"):
        Path(f"pets/{split}/.ipynb_checkpoints").mkdir()
    found = launch("--data pets --num_classes 2", FOLDERS).only("id-out-of-range")
    assert found["severity"] == "error" and "pets/val/.ipynb_checkpoints" in str(found["fixes"])
    assert launch("--data pets", FOLDERS).only("id-out-of-range")["severity"] == "warning"
    assert_quiet(launch("--data pets --num_classes 2", "load_dataset('imagefolder')\n"))


def test_class_folders_that_are_empty_absent_or_no_classes():
    folders("pets/train", ["cat", "dog", "eel"])
    folders("pets/val", ["cat", "eel"])
    assert launch("--data pets", FOLDERS).rules == ["vocab-order"]
    Path("pets/train/New Folder").mkdir()
    assert "empty folder" in str(launch("--data pets/train --num_classes 3", FOLDERS).only("id-out-of-range"))
    folders("clips", [f"clip{n}" for n in range(9)])
    assert_open(launch("--data clips --num_classes 2", ELSEWHERE), "too many to be the classes")
    lines("train.txt", (f"clips/clip{n} {n % 2}" for n in range(9)))
    assert_quiet(launch("--data clips --train_file train.txt --num_classes 2"))


def scenes(values, number=1):
    for n in range(number):
        picture(f"set/images/{n}.jpg")
        picture(f"set/masks/{n}.png", values)
    return lines("set/lists/train.txt", (f"images/{n}.jpg masks/{n}.png" for n in range(number)))


@pytest.mark.parametrize("data", ["set", "set/images", "set/lists/train.txt"])
def test_masks_are_found_below_beside_and_through_a_list(data):
    scenes([0, 1, 3, 255])
    assert launch(f"--data {data} --num_classes 3").only("id-out-of-range")["data"]["max"] == 3
    assert_quiet(launch(f"--data {data} --num_classes 4"))


def test_masks_are_read_as_the_config_and_the_code_say():
    scenes([0, 1, 3])
    put("run.yaml", "classes: 3\npipeline:\n  - {type: Load, reduce_zero_label: true}\n")
    assert_quiet(launch("--data set --config run.yaml"))
    assert_quiet(launch("--data set --num_classes 3 --ignore_label 3"))
    assert launch("--data set --num_classes 3", f"{PLAIN}mask_h = 2 * rows - 1\n").rules == [
        "id-out-of-range"
    ]
    assert_open(launch("--data set --num_classes 2", f"{PLAIN}mask = mask > 0\n"), "may renumber")


def test_past_a_bound_the_offered_command_finds_the_rest(monkeypatch):
    scenes([0, 1], 65)
    picture("set/masks/9.png", [5])
    monkeypatch.setattr(labels, "MAX_MASKS", 1)
    for limits in (label_search.LIMITS, label_search.LIMITS._replace(entries=5)):
        monkeypatch.setattr(label_search, "LIMITS", limits)
        answer = launch("--data set --num_classes 2")
        (offer,) = (gap["command"] for gap in answer["skipped"] if gap.get("command"))
        assert not answer["complete"] and ask(*shlex.split(offer)[1:]).rules == ["id-out-of-range"]


@pytest.mark.parametrize(
    ("key", "code", "needed"),
    [
        ("ROI_BOX_HEAD", "", 3),
        ("HEAD", "ids = {c: i + 1 for i, c in enumerate(coco.getCatIds())}", 3),
        ("HEAD", "head = FastRCNNPredictor(8, n)", 3),
        ("HEAD", "labels = [one['category_id'] for one in boxes]", 3),
        ("ROI_HEADS", "", 2),
        ("HEAD", "ids = {c: i for i, c in enumerate(coco.getCatIds())}", 2),
        ("HEAD", "", None),
    ],
)
def test_a_detector_counts_the_background_only_by_evidence(key, code, needed):
    categories = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]
    boxes = [{"category_id": 1}, {"category_id": 2}]
    put("sets/pets.json", json.dumps({"categories": categories, "annotations": boxes}))
    put("project/data/catalog.py", "ROOT = 'sets'\nSETS = {'pets_train': {'boxes': 'pets.json'}}\n")

    def answer(number):
        put("run.yaml", f"MODEL: {{{key}: {{NUM_CLASSES: {number}}}}}\nDATASETS:\n  TRAIN: ('pets_train',)\n")
        return launch("--config run.yaml", f"from project import data\n{code}\n")

    if needed is None:
        assert_open(answer(2), "may renumber")
    else:
        assert_quiet(answer(needed))
        assert len(answer(needed - 1).alarms) == 1


def test_vocab_says_that_it_did_not_read_a_folder_s_text():
    put("set/vocab.json", json.dumps({"a": 0, "b": 1, "c": 2}))
    assert_quiet(ask("vocab", "set"))
    lines("set/train.txt", ["a b c", "c b"])
    assert_open(ask("vocab", "set"), "the text of set/train.txt")
    assert_quiet(ask("vocab", "set", "set/train.txt"))


def test_the_frames_of_a_video_are_no_ids():
    with h5py.File("clips.h5", "w") as file:
        file["0/0"] = np.zeros((4, 4), np.uint8)
        file["frames"] = np.zeros((2, 4, 4), np.uint8)
    assert_quiet(launch("--data clips.h5"))


def test_a_dry_run_says_that_one_batch_does_not_give_the_size():
    fault = IdFault(None, "speakers", "embedding", limit=3, lowest=0, highest=4, number=1)
    advice = str(finding_of(IdInBatch(None, fault)).fixes)
    assert "Later batches" in advice and "--field NAME=3" in advice

"""Label files against their own classes and a model's head. A real loss is the judge where it can be."""

import json
import sys
import types
from pathlib import Path

import datasets
import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from torch import nn

from ckptcheck.formats.labels import csv_columns, masks, yolo
from tests.models import save
from tests.support import ask, invoke

NAMES = ["bolt", "nut", "washer"]
BOX = "0.5 0.5 0.2 0.1"


def put(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def classifier(outputs=3, **saved):
    weights = {"fc.weight": torch.zeros(outputs, 4), "fc.bias": torch.zeros(outputs)}
    return save("best.pt", {"state_dict": weights, **saved})


def assert_quiet(answer):
    assert (answer.status, answer["findings"], answer["complete"]) == (0, [], True), answer


def yolo_set(*files, names=NAMES, more=""):
    for number, text in enumerate(files):
        put(f"set/labels/train/{number}.txt", text)
        put(f"set/images/train/{number}.jpg", b"\xff\xd8")
    put("set/labels/train.cache", b"\x93\0\0")
    return put("set/data.yaml", f"path: /elsewhere\ntrain: images/train\nnames: {json.dumps(names)}\n{more}")


@pytest.fixture
def ultralytics_model(monkeypatch):
    """As that library saves one: the module itself, with the names as an attribute."""
    for name in ("ultralytics", "ultralytics.tasks"):
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
    kind = type("DetectionModel", (nn.Conv2d,), {"__module__": "ultralytics.tasks"})
    sys.modules["ultralytics.tasks"].DetectionModel = kind

    def saved(names):
        model = kind(3, 4, 1)
        model.names = dict(enumerate(names))
        return save("yolo.pt", {"epoch": -1, "model": None, "ema": model})

    return saved


@pytest.mark.parametrize("paths", ["set", "set/data.yaml", "set/labels", "set/labels/train set/data.yaml"])
def test_a_stray_yolo_class_is_found_by_file_and_line(paths, monkeypatch):
    monkeypatch.setattr(yolo, "CHUNK_FILES", 2)
    yolo_set(f"0 {BOX}\n", "", f"2 {BOX}\n", f"1 {BOX}\n\n15 {BOX}\n")
    found = ask("vocab", *paths.split()).only("id-out-of-range")
    assert (found["path"], found["line"]) == ("set/labels/train/3.txt", 3)
    assert [found["data"][key] for key in ("limit", "max", "count")] == [3, 15, 1]
    put("set/labels/train/3.txt", f"\ufeff1.0 {BOX}\r\n\r\n2\t{BOX} 0.3 0.3")
    assert_quiet(ask("vocab", *paths.split()))


def test_yolo_ids_from_one_are_named_as_the_cause():
    yolo_set(f"1 {BOX}\n", f"3 {BOX}\n")
    assert "Subtract 1" in str(ask("vocab", "set").only("id-out-of-range")["fixes"])


def test_a_yolo_line_without_a_class_is_a_warning():
    yolo_set(f"0 {BOX}\n", f"1 {BOX}\nnut {BOX}\n1,0.5,0.5,0.1,0.1\n")
    found = ask("vocab", "set").only("id-out-of-range")
    assert (found["severity"], found["line"], found["data"]["count"]) == ("warning", 2, 2)


def test_a_data_yaml_that_contradicts_itself_is_refused():
    yolo_set(f"0 {BOX}\n", more="nc: 4")
    assert "nc to 4" in ask("vocab", "set").only("vocab-malformed")["message"]


def test_labels_without_any_classes_are_not_passed():
    put("labels/0.txt", f"7 {BOX}\n")
    assert ask("vocab", "labels").status == 2
    put("labels/classes.txt", "\n".join(NAMES))
    assert ask("vocab", "labels").only("id-out-of-range")["data"]["limit"] == 3


def test_a_split_whose_labels_are_absent_is_a_gap():
    answer = ask("vocab", yolo_set(f"0 {BOX}\n", more="val: images/val"))
    assert answer.skips("val labels") and not answer["complete"]


def test_other_files_among_labels_are_still_accounted_for():
    yolo_set(f"0 {BOX}\n")
    put("set/ids.dat", "1 2 3 4 5 6\n" * 9)
    assert ask("vocab", "set").skips("ids.dat")


def test_names_inside_an_ultralytics_checkpoint_are_compared(ultralytics_model):
    yolo_set(f"2 {BOX}\n")
    assert ask("vocab", "set", "--checkpoint", ultralytics_model(NAMES)).alarms == []
    swapped = ultralytics_model(["nut", "bolt", "washer"])
    assert ask("vocab", "set", "--checkpoint", swapped).only("vocab-order")["data"]["moved"] == 2


@pytest.mark.parametrize("names", [["nut"], ["person", "nut", "car", "bolt"]])
def test_fine_tuning_on_other_classes_is_healthy_where_the_head_is_rebuilt(ultralytics_model, names):
    yolo_set(f"2 {BOX}\n")
    answer = ask("vocab", "set", "--checkpoint", ultralytics_model(names))
    answer.assert_clean()
    assert "vocab-size" in [note["rule"] for note in answer.of("note")]


def coco(categories, used):
    annotations = [{"id": 9, "segmentation": [[1, 2]], "category_id": index} for index in used]
    listed = [{"id": index, "name": name} for name, index in categories.items()]
    return put(
        "train.json", json.dumps({"images": [], "annotations": annotations, "categories": listed}, indent=1)
    )


def test_coco_ids_from_one_are_a_warning_on_their_line():
    path = coco({"bolt": 1, "nut": 2, "washer": 3}, [1, 3, 2])
    found = ask("vocab", path, "--checkpoint", classifier(classes=NAMES)).only("id-out-of-range")
    assert found["severity"] == "warning"
    assert Path(path).read_text().split("\n")[found["line"] - 1].strip() == '"category_id": 3'
    assert_quiet(ask("vocab", path, "--checkpoint", classifier(4, classes=["background", *NAMES])))


def test_a_coco_id_that_is_no_category_is_found_without_a_model():
    assert ask("vocab", coco({"bolt": 1, "nut": 3}, [1, 2])).only("data-vocab")["data"]["count"] == 1


def test_a_cut_coco_file_is_broken():
    path = coco({"bolt": 0}, [0, 0])
    put(path, Path(path).read_text()[:-30])
    ask("vocab", path).only("broken-file")


def mask(path, values, mode="L"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pixels = np.resize(np.array(values, np.uint8), (8, 8))
    Image.fromarray(pixels).convert(mode).save(path)
    return pixels


@pytest.fixture
def segmenter():
    sizes = {"depths": [1], "hidden_sizes": [8], "num_attention_heads": [1], "decoder_hidden_size": 8}
    config = transformers.SegformerConfig(num_encoder_blocks=1, sr_ratios=[1], num_labels=3, **sizes)
    model = transformers.SegformerForSemanticSegmentation(config).eval()
    model.save_pretrained("model")
    return model


def test_a_mask_fails_exactly_where_the_loss_raises(segmenter, monkeypatch):
    monkeypatch.setattr(masks, "CHUNK_FILES", 1)
    mask("masks/a.png", [0, 1])
    for values, mode in (([0, 2, 255], "P"), ([0, 3], "P"), ([1, 254], "L"), ([2], "RGB"), ([0, 9], "I;16")):
        pixels = mask("masks/b.png", values, mode)
        try:
            segmenter(torch.zeros(1, 3, 8, 8), labels=torch.from_numpy(pixels).long()[None])
        except IndexError:
            found = ask("vocab", "masks", "--checkpoint", "model").only("id-out-of-range")
            assert (found["path"], found["data"]["max"]) == ("masks/b.png", max(values))
        else:
            assert_quiet(ask("vocab", "masks", "--checkpoint", "model"))


def test_masks_are_read_as_the_saved_processor_reads_them(segmenter):
    mask("set/annotations/training/a.png", [0, 1, 3])
    mask("set/images/training/a.png", range(64))
    ask("vocab", "set", "--checkpoint", "model").only("id-out-of-range")
    put("model/preprocessor_config.json", '{"do_reduce_labels": true}')
    assert_quiet(ask("vocab", "set", "--checkpoint", "model"))


def test_masks_of_0_and_255_are_noted_unless_the_model_has_one_output():
    mask("masks/a.png", [0, 255])
    for outputs, notes in ((2, ["id-out-of-range"]), (1, [])):
        model = save("unet.pt", {"outc.conv.weight": torch.zeros(outputs, 4, 1, 1)})
        assert [found["rule"] for found in ask("vocab", "masks", "--checkpoint", model)["findings"]] == notes


def test_masks_in_colour_or_damaged_are_not_passed():
    mask("masks/a.png", [0, 1])
    Image.new("RGB", (4, 4), (128, 0, 0)).save("masks/b.png")
    put("masks/c.png", Path("masks/a.png").read_bytes()[:45])
    assert sorted(ask("vocab", "masks", "--field", "masks=2").rules) == ["broken-file", "id-out-of-range"]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('id,label\n"a\nb",1\nc,3\n', 4),
        ("\ufeffid;Label\r\n\r\na;1.0\r\nc;3.0\r\n", 4),
        ("My export\nid\tclass_id\na\t1\nc\t3\n", 4),
        ("sentence,label\nthe first of two long sentences,1\nand here is the other one,3\n", 3),
        ("x,y,target\n7,8,1\n7,8,3\n", 3),
    ],
)
def test_a_csv_label_past_the_head_is_found_on_its_line(text, line, monkeypatch):
    monkeypatch.setattr(csv_columns, "BLOCK_ROWS", 1)
    found = ask("vocab", put("train.csv", text), "--checkpoint", classifier()).only("id-out-of-range")
    assert (found["line"], found["data"]["count"]) == (line, 1)
    assert "Subtract 1" in str(found["fixes"])


def test_a_csv_row_with_an_empty_or_shifted_label_is_a_warning():
    path = put("train.csv", "id,label\na,0\na,1\nb,1\nc,\nd,2,1\n")
    found = ask("vocab", path, "--checkpoint", classifier()).only("id-out-of-range")
    assert (found["severity"], found["line"], found["data"]["count"]) == ("warning", 5, 2)


def test_class_names_in_a_csv_must_be_the_models():
    model = classifier(class_names=NAMES)
    assert_quiet(ask("vocab", put("a.csv", "id,label\n1,washer\n2,bolt\n"), "--checkpoint", model))
    path = put("a.csv", "id,label\n1,washer\n2,bolt\n3,nutt\n")
    assert "nutt" in ask("vocab", path, "--checkpoint", model).only("data-vocab")["message"]


def folders(split, names):
    for name in names:
        mask(f"set/{split}/{name}/0.png", range(64), "RGB")


def test_class_folders_are_numbered_as_the_loader_numbers_them():
    folders("train", ["nut", "Washer", "bolt"])
    order = (
        datasets.load_dataset("imagefolder", data_dir="set", cache_dir="cache")["train"]
        .features["label"]
        .names
    )
    assert_quiet(ask("vocab", "set", "--checkpoint", classifier(classes=order)))
    model = classifier(class_to_idx={name: index for index, name in enumerate(order[::-1])})
    assert ask("vocab", "set", "--checkpoint", model).only("vocab-order")["data"]["moved"] == 2


def test_more_folders_than_outputs_is_an_error():
    folders("train", ["mask", "no_mask", "other"])
    assert (
        ask("vocab", "set", "--checkpoint", classifier(2)).only("id-out-of-range")["path"]
        == "set/train/other"
    )


def test_a_split_that_lacks_a_class_is_numbered_otherwise():
    folders("train", NAMES)
    folders("val", NAMES[1:])
    found = ask("vocab", "set", "--checkpoint", classifier()).only("vocab-order")
    assert (found["severity"], found["path"]) == ("warning", "set/val")


def test_a_list_of_labels_is_compared_with_the_classes_in_a_checkpoint():
    model = classifier(meta={"CLASSES": ("bolt", "nut", "washer")})
    assert (
        ask("diff", model, put("labels.txt", "nut\nbolt\nwasher\n")).only("vocab-order")["data"]["moved"] == 2
    )


def test_launch_follows_a_data_yaml_to_its_labels(monkeypatch):
    put("train.py", "")
    command = ("--", "python", "train.py", "--data", yolo_set(f"0 {BOX}\n", f"3 {BOX}\n"))
    assert "set/labels/train/1.txt" in str(ask("launch", *command).only("id-out-of-range"))
    monkeypatch.setattr("ckptcheck.commands.launch.yolo_data.MAX_LABEL_FILES", 1)
    answer = ask("launch", *command)
    assert answer.skips("ckptcheck vocab set/data.yaml") and not answer["complete"]


def test_folders_are_no_classes_where_a_table_gives_the_labels():
    folders("shards", ["000", "001", "002"])
    put("set/train.csv", "file,label\n000/0.png,1\n")
    assert_quiet(ask("vocab", "set", "--checkpoint", classifier(2)))


def test_a_number_of_classes_from_the_flag_is_named_so_and_the_place_is_printed_once():
    words = (put("train.csv", "text,label\na,0\nb,1\nc,3\nd,2\n"), "--field", "label=3")
    assert ask("vocab", *words).only("id-out-of-range")["message"].endswith("--field gives 3 classes, 0 to 2")
    assert invoke("vocab", *words).stdout.count("train.csv:4") == 1

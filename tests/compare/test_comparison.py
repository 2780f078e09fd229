"""Descriptions in, typed differences out."""

from ckptcheck.compare.comparison import compare
from ckptcheck.compare.differences import (
    Absent,
    IdleGlob,
    LeftOver,
    NothingLoads,
    Recast,
    Renamed,
    Resized,
    RowsDiffer,
    SettingChanged,
    VocabularyOrder,
    VocabularySize,
    changed_setting,
)
from ckptcheck.compare.matching import match_tensors
from ckptcheck.compare.new_head import as_new_head
from ckptcheck.conventions.general import Conventions
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.model import Loader, Model
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Embedding, Pairing, Vocabulary

LENIENT = Loader("from_pretrained", stops_on_missing=False)


def network(width=8, layers=2, rows=30, dtype="float32"):
    shapes = {"embed.weight": (rows, width)} | {
        f"layers.{n}.fc.weight": (4 * width, width) for n in range(layers)
    }
    return {name: Tensor(shape, dtype) for name, shape in shapes.items()}


def differences(old, new, saved=None, allow=(), pairings=(), **model):
    checkpoint = Checkpoint(Source("old.pt"), "torch-zip", old, settings=saved or {})
    return compare(
        match_tensors(Conventions(checkpoint), Model("new", new, **model), allow), pairings
    ).differences


def words(text):
    return Vocabulary(text, "lines", {token: index for index, token in enumerate(text)}, len(text))


def test_equal_sides_have_no_difference():
    assert differences(network(), network()) == []


def test_a_prefix_is_one_renaming():
    (renamed,) = differences({f"module.{name}": t for name, t in network().items()}, network())
    assert isinstance(renamed, Renamed) and len(renamed.keys) == 3


def test_a_width_and_its_multiples_are_one_size():
    (resized,) = differences(network(8), network(16))
    assert (type(resized), resized.was, resized.now, len(resized.keys)) == (Resized, 8, 16, 3)


def test_rows_are_told_from_widths():
    assert [type(each) for each in differences(network(), network(width=16, rows=50))] == [
        RowsDiffer,
        Resized,
    ]


def test_a_changed_setting_becomes_the_cause_of_what_it_explains():
    (absent,) = differences(network(), network(layers=3), {"num_layers": 2}, settings={"num_layers": 3})
    change = changed_setting(absent)
    assert isinstance(absent, Absent) and (change.was, change.now) == (2, 3)


def test_a_setting_that_no_shape_shows_is_a_difference_of_its_own():
    (changed,) = differences(network(), network(), {"num_heads": 2}, settings={"num_heads": 4})
    assert isinstance(changed, SettingChanged) and changed.is_error


def test_what_is_allowed_is_a_note_and_an_idle_glob_is_named():
    left, idle = differences(network(layers=3), network(), allow=["layers.2.*", "head.*"])
    assert (type(left), left.severity, left.excused_by) == (LeftOver, "note", "allow")
    assert (type(idle), idle.glob) == (IdleGlob, "head.*")


def test_a_cast_is_judged_by_what_it_loses():
    assert differences(network(dtype="float16"), network()) == []
    (cast,) = differences(network(), network(dtype="int8"))
    assert (type(cast), cast.loss, cast.severity) == (Recast, "fractions", "error")


def test_nothing_else_is_said_where_nothing_loads():
    (nothing,) = differences(network(), {"conv.kernel": Tensor((3, 3, 3), "float32")})
    assert isinstance(nothing, NothingLoads)


def test_a_vocabulary_differs_in_size_or_else_in_order():
    table = Embedding("tokens", 3, {"embed.weight": 0})
    for new, kind in (("cbad", VocabularySize), ("cba", VocabularyOrder)):
        (found,) = differences(network(rows=3), None, pairings=[Pairing(table, words(new), words("abc"))])
        assert (type(found), found.changes.moved) == (kind, ["c", "a"])


def test_only_a_whole_new_module_at_the_end_is_a_head():
    head = {"classifier.weight": Tensor((2, 8), "float32")}
    for new, severity in (
        (network() | head, "warning"),
        (network(layers=3), "error"),
        (network(layers=3) | head, "error"),
    ):
        (absent,) = differences(network(), new, loader=LENIENT)
        assert as_new_head(absent).severity == severity

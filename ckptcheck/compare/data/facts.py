"""What a scan can show to be wrong with a field."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ckptcheck.records.dataset import Limit, Scan, Scanned, Tally
from ckptcheck.records.facts import Fact
from ckptcheck.records.vocabulary import PositionLimit, Vocabulary


class FieldFact(Fact):
    """`name` is the field's."""

    name: str


class IdsOutOfRange(FieldFact):
    """Ids that have no row. `copies` counts them in the labels that repeat these inputs."""

    rule = "id-out-of-range"
    scanned: Scanned
    largest: int
    copies: Mapping[str, int]
    # A type of the field that cannot hold all the ids of its vocabulary.
    narrow_dtype: str | None


class NullIds(FieldFact):
    """Values that are null, absent or no whole number."""

    rule = "id-out-of-range"
    scanned: Scanned


class Unlabelled(FieldFact):
    """Test splits in which no example has a label."""

    rule = "ignored-labels"
    splits: Mapping[str, int]


class RowsIgnored(FieldFact):
    """Rows whose labels are all skipped by the loss."""

    rule = "ignored-labels"
    scanned: Scanned


class LongSequences(FieldFact):
    """Sequences longer than the model has positions for."""

    rule = "too-long"
    scan: Scan
    limit: PositionLimit
    stops: bool


class ClassesMoved(FieldFact):
    """Classes that the data numbers otherwise than the model. `known` has the model's, in lower case."""

    rule = "vocab-order"
    classes: Vocabulary
    model: str
    known: Mapping[str, int]
    moved: Sequence[str]


class OtherClassCount(FieldFact):
    """Data with another number of classes than the head has outputs."""

    rule = "vocab-size"
    classes: int
    limit: Limit


class ForeignData(FieldFact):
    """Ids that are all in range, and seem not to mean what the vocabulary says."""

    rule = "data-vocab"
    vocabulary: str


class TooNarrow(ForeignData):
    """A type that cannot hold the vocabulary's high ids."""

    dtype: str
    capacity: int
    size: int
    is_assumed: bool


class PastLastToken(ForeignData):
    """Ids that have spare rows but no token."""

    largest: int
    size: int


class UnknownText(ForeignData):
    """A split of which the vocabulary knows less than half."""

    split: str
    share: float
    commonest: Sequence[tuple[str, int]]


class UsesPlaceholders(ForeignData):
    """Many ids of tokens that the vocabulary keeps in reserve."""

    share: float
    example: str


class OtherDictionary(ForeignData):
    """`logged` is another size that the dictionary had when the data was encoded."""

    counts_differ: bool
    logged: int | None
    size: int


class LabelsOutOfRange(IdsOutOfRange):
    """The same in files of class labels, whose places are files and lines."""

    topic = "class_labels"


class UnreadLabels(NullIds):
    """Lines, cells or masks that give no class id."""

    topic = "class_labels"


class LabelsRenumbered(ClassesMoved):
    """Classes that files of labels number otherwise than the model, or than another split."""

    topic = "class_labels"
    label_format: str


class ClassCountDiffers(OtherClassCount):
    """`is_rebuilt` says that the trainer would make a new head."""

    topic = "class_labels"
    is_rebuilt: bool


class NoBackgroundClass(FieldFact):
    """A detector whose count must include the background, and does not."""

    rule = "id-out-of-range"
    topic = "class_labels"
    categories: int
    limit: Limit


class StrayFolders(FieldFact):
    """Hidden folders among those of the classes. `folders` counts them all."""

    rule = "id-out-of-range"
    topic = "class_labels"
    strays: Sequence[str]
    folders: int
    limit: Limit | None


class UnknownClasses(FieldFact):
    """Classes that the labels use, and that a list lacks."""

    rule = "data-vocab"
    topic = "class_labels"
    classes: Sequence[str]
    listed_in: str


class BinaryMasks(FieldFact):
    """Masks with no value but 0 and the one that the loss skips."""

    rule = "id-out-of-range"
    topic = "class_labels"


class RowsFact(FieldFact):
    """Something that `found` counts in a field's rows, or in the batches of a dry run."""

    topic = "targets"
    found: Tally
    rows: int


class StartDoubled(RowsFact):
    """Rows that open with two start tokens."""

    rule = "special-token"
    start: int


class PaddingTrained(RowsFact):
    """Rows whose labels hold padding, where they should be skipped."""

    rule = "special-token"
    pad: int | None


class EndNotTrained(RowsFact):
    """Labels without any end token. `found` counts those that the inputs have."""

    rule = "special-token"
    ends: Sequence[int]
    is_pad: bool


class UnevenLabels(RowsFact):
    """Rows with more or fewer labels than inputs. A place's value is the excess of labels."""

    rule = "shape-mismatch"


class BatchesIgnored(RowsFact):
    """Rows of a dry run whose labels are all skipped by the loss."""

    rule = "ignored-labels"


class PastTrainedLength(FieldFact):
    """Sequences that the model would run on, though it was trained for shorter ones."""

    rule = "too-long"
    topic = "targets"
    scan: Scan
    limit: PositionLimit

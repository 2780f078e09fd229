"""How many classes a model has, and what it calls them."""

from __future__ import annotations

import re
from typing import NamedTuple

from ckptcheck.conventions.general import Conventions
from ckptcheck.formats.pickles.values import class_name
from ckptcheck.formats.vocabularies.saved_classes import class_places, saved_classes
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.dataset import Limit
from ckptcheck.records.vocabulary import Embedding, Vocabulary

_COUNTS = ("num_labels", "num_classes", "n_classes", "nc")
# The last layers of segmenters and detectors. The second kind has one more row, for no object.
_OUTPUT = re.compile(
    r"(^|\.)(decode_head\.(classifier|conv_seg)|segmentation_head\.0|classifier\.\d+|outc\.conv|final_conv"
    r"|box_predictor\.cls_score|(?P<spare>class_labels_classifier(\.layers\.\d+)?|class_predictor))\.weight$"
)
# These trainers give the model a new head whenever the data has another number of classes.
_REBUILDERS = ("ultralytics.", "models.yolo.")


class ClassHead(NamedTuple):
    limit: Limit
    names: Vocabulary | None
    embedding: Embedding | None = None
    is_rebuilt: bool = False


def class_head(conventions: Conventions) -> ClassHead | None:
    """In order of trust: a tensor that the framework names, the saved names or count, a tensor's name."""
    checkpoint = conventions.checkpoint
    if conventions.generates:
        return None  # Its config may list two classes all the same.
    names = saved_classes(checkpoint)
    stated = Limit(names.size, names.path) if names else _stated_count(checkpoint)
    heads = [embedding for embedding in conventions.embeddings() if embedding.role == "labels"]
    is_rebuilt = bool(checkpoint.pickled and class_name(checkpoint.pickled.weights).startswith(_REBUILDERS))
    # One output for two classes, or a row for the background, is the head's business.
    if len(heads) == 1 and (heads[0].certain or stated is None or abs(stated.rows - heads[0].rows) <= 1):
        return ClassHead(Limit(heads[0].rows, next(iter(heads[0].axes))), names, heads[0], is_rebuilt)
    limit = stated or _output_layer(checkpoint)
    return ClassHead(limit, names, None, is_rebuilt) if limit else None


def _stated_count(checkpoint: Checkpoint) -> Limit | None:
    path = checkpoint.companions.get("config", checkpoint.source).path
    for place in class_places(checkpoint):
        for key in _COUNTS:
            if type(rows := place.get(key)) is int and rows > 0:
                return Limit(rows, f"{key} in {path}")
    return None


def _output_layer(checkpoint: Checkpoint) -> Limit | None:
    layers = [found for name in checkpoint.tensors if (found := _OUTPUT.search(name))]
    layers = [found for found in layers if len(checkpoint.tensors[found.string].shape) > 1]
    if not layers:
        return None
    last = max(layers, key=lambda found: (len(found.string), found.string))
    return Limit(checkpoint.tensors[last.string].shape[0] - bool(last["spare"]), last.string)

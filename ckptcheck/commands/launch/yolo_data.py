"""The labels that a command's data YAML leads to. YOLO trainers size the head by that file."""

from __future__ import annotations

from ckptcheck.records.log import Log
from ckptcheck.records.source import Source
from ckptcheck.records.wording import command, path_word

MAX_LABEL_FILES = 50_000


def check_yolo_data(path: str, log: Log) -> bool:
    """Whether `path` is such a file."""
    if not path.lower().endswith((".yaml", ".yml")):
        return False
    from ckptcheck.commands.fields import check_fields
    from ckptcheck.compare.data.limits import FieldLimits
    from ckptcheck.formats.labels import data_yaml
    from ckptcheck.formats.labels.search import LabelSearch
    from ckptcheck.records.options import VocabOptions

    data = data_yaml.read(Source(path)) if Source(path).is_file() else None
    if data is None or not data.images:
        return False
    search = LabelSearch(log)
    # Training never reads the test split.
    search.follow(data._replace(images=[(split, images) for split, images in data.images if split != "test"]))
    if len(search.taken) > MAX_LABEL_FILES:
        scan = command("ckptcheck", "vocab", path_word(path))
        log.skip("data", f"the labels of {path}", f"there are {len(search.taken):,} files; run {scan}")
    else:
        check_fields(search.fields, FieldLimits((), (), None, ()), VocabOptions(), log)
    return True

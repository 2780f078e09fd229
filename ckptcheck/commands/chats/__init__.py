"""Raw text among the paths of `vocab`. Recognising it imports nothing that encodes it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ckptcheck.compare.data.limits import FieldLimits
from ckptcheck.files.locate import locate
from ckptcheck.formats.chats.layouts import LAYOUT_COLUMNS
from ckptcheck.formats.chats.raw_files import RawFile, near_header, prose_columns, raw_file, raw_folder
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.log import Log
from ckptcheck.records.options import VocabOptions
from ckptcheck.records.raw_text import Recipe
from ckptcheck.records.source import Source
from ckptcheck.records.wording import listing


class RawText(NamedTuple):
    sources: Sequence[Source]
    files: Sequence[RawFile]

    def check(self, limits: FieldLimits, options: VocabOptions, log: Log) -> int:
        from ckptcheck.commands.chats.checking import check_text
        from ckptcheck.formats.chats.templates import template_file

        has_answers = any(file.has_answers for file in self.files)
        masks = options.train_on == "answers" if options.train_on else has_answers
        template = template_file(locate(options.template)) if options.template else None
        recipe = Recipe(options.max_length, masks_chats=masks, masks_prompts=masks, template=template)
        check_text(self.files, limits, recipe, options, log)
        log.coverage.settle(*(source.path for source in self.sources))
        return len(self.files)


def find_raw_text(sources: Sequence[Source], options: VocabOptions, log: Log) -> RawText | None:
    taken = []
    files: dict[str, RawFile] = {}
    # `--field` asks about columns of ids.
    for source in () if options.fields else sources:
        found = raw_folder(source, Recipe(), log) if source.is_dir() else [raw_file(source, Recipe())]
        if any(found):
            taken.append(source)
            files |= {file.source.path: file for file in found if file}
    if files:
        if options.checkpoint is None and len(taken) == len(sources):
            raise CannotCheck(
                f"{taken[0]} holds raw text; pass the model that will encode it as --checkpoint"
            )
        return RawText(taken, list(files.values()))
    if len(sources) == 1 and sources[0].is_file() and not options.fields:
        _refuse_other_prose(sources[0])
    given = {
        "--max-length": options.max_length,
        "--template": options.template,
        "--train-on": options.train_on,
    }
    for flag in (flag for flag, value in given.items() if value):
        log.skip("option", flag, "it applies to raw text, and no PATH holds any")
    return None


def _refuse_other_prose(source: Source) -> None:
    known = "; ".join(" and ".join(names) for names in LAYOUT_COLUMNS.values())
    if line := near_header(source):
        raise CannotCheck(
            f"{source} seems to hold raw text, by its line {line}; its first line must name the columns, "
            f"in lower case, and rows must follow. The names are: {known}"
        )
    if columns := prose_columns(source):
        raise CannotCheck(
            f"{source} holds raw text as {listing(columns, 6)}; give its columns one of these names: {known}"
        )

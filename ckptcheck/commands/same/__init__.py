"""Did a conversion, a merge or a fix keep the model?"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping

from ckptcheck.commands.answer import answer
from ckptcheck.commands.opening import open_checkpoint
from ckptcheck.commands.same.pairing import pair_by_numbers
from ckptcheck.compare.same.verdict import CopyVerdict, judge
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.log import Log
from ckptcheck.records.options import SameOptions
from ckptcheck.records.sameness import TensorPair
from ckptcheck.records.wording import count, listing, value_text
from ckptcheck.reports.pair_table import pair_entries, pair_table
from ckptcheck.reports.report import Report


def same(old: str, new: str, options: SameOptions) -> Report:
    return answer(
        lambda log: _check(
            _opened(old, options.old_key, log), _opened(new, options.new_key, log), options, log
        )
    )


def _opened(path: str, key: str | None, log: Log) -> Checkpoint:
    checkpoint = open_checkpoint(path, key, log, is_for_torch=False)
    if not checkpoint.tensors:
        raise CannotCheck(f"{checkpoint.path} holds no tensors")
    return checkpoint


def _check(old: Checkpoint, new: Checkpoint, options: SameOptions, log: Log) -> None:
    pairs = _pairs(old, new, log)
    log.tables.append(pair_table(old, new, pairs))
    log.extra["tensors"] = pair_entries(pairs)
    verdict = judge(old, new, pairs, options.allow, False)
    log.add(*verdict.differences)
    _log_what_is_open(verdict, old, new, log)


def _pairs(old: Checkpoint, new: Checkpoint, log: Log) -> list[TensorPair]:
    """In the order of OLD's tensors, and then of NEW's."""
    search = pair_by_numbers(old.tensors, new.tensors)
    unread: Mapping[str, str] = {}
    if any(side.left or side.unreadable for side in (search.old, search.new)):
        from ckptcheck.commands.same.leftovers import account_for_the_rest

        unread = account_for_the_rest(search, old, new)
    for why in dict.fromkeys(unread.values()):
        names = [name for name, reason in unread.items() if reason == why]
        log.skip("values", f"the values of {listing(names)}", f"they cannot be read as plain numbers ({why})")
    if not search.pairs:
        raise CannotCheck(f"no values of {old.path} could be compared with those of {new.path}")
    olds, news = sum(len(pair.old) for pair in search.pairs), sum(len(pair.new) for pair in search.pairs)
    log.check(f"the values of {count(olds, 'tensor')} in {old.path} and {news} in {new.path}")
    places = {name: place for place, name in enumerate({**old.tensors, **new.tensors})}
    return sorted(search.pairs, key=lambda pair: places[pair.names[0]])


def _log_what_is_open(verdict: CopyVerdict, old: Checkpoint, new: Checkpoint, log: Log) -> None:
    why = "only running both models shows whether they compute the same"
    if verdict.open_layouts:
        kinds = Counter(pair.how for pair in verdict.open_layouts)
        changes = listing((f"{number} {how}" for how, number in kinds.items()), len(kinds))
        log.skip("tensors", f"that the new model expects the new layout ({changes})", why)
    if verdict.open_settings:
        settings = (
            f"{c.setting} ({value_text(c.was)}, now {value_text(c.now)})" for c in verdict.open_settings
        )
        log.skip("setting", f"the effect of {listing(settings)}", why)
    if _files(old) and _files(old) == _files(new) and old.key == new.key:
        log.skip("file", "any copy", f"{old.path} and {new.path} are one file")


def _files(checkpoint: Checkpoint) -> set[str]:
    return {os.path.realpath(file.path) for file in checkpoint.files}

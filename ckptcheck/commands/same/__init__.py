"""Did a conversion, a merge or a fix keep the model?"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ckptcheck.commands.answer import answer
from ckptcheck.commands.opening import open_checkpoint
from ckptcheck.commands.same.pairing import pair_by_numbers
from ckptcheck.compare.same.verdict import CopyVerdict, judge
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.log import Log
from ckptcheck.records.options import SameOptions, flags_of
from ckptcheck.records.sameness import TensorPair
from ckptcheck.records.wording import command, count, listing, path_word, value_text
from ckptcheck.reports.pair_table import pair_entries, pair_table
from ckptcheck.reports.report import Report

if TYPE_CHECKING:
    from ckptcheck.commands.same.running import PairRun


def same(old: str, new: str, options: SameOptions) -> Report:
    return answer(lambda log: _check(old, new, options, log))


def _check(old_path: str, new_path: str, options: SameOptions, log: Log) -> None:
    _require_sound_options(options)
    old, new = _opened(old_path, options.old_key, log), _opened(new_path, options.new_key, log)
    adapter, merge, run = None, None, None
    if options.base:
        from ckptcheck.commands.same.merges import DueMerge

        adapter, old = old, _opened(options.base, None, log)
        merge = DueMerge(adapter, old)
    elif "adapter_config" in old.companions and "adapter_config" not in new.companions:
        raise CannotCheck(f"{old.path} is an adapter; name the model that it goes on with --base")
    if options.outputs:
        from ckptcheck.commands.same.running import prepare

        run = prepare(old, new, adapter, options)
    old = merge.start if merge else old
    pairs = _pairs(old, new, log)
    pairs = merge.checked(pairs, new) if merge else pairs
    log.tables.append(pair_table(old, new, pairs))
    log.extra["tensors"] = pair_entries(pairs)
    judged = partial(judge, old, new, pairs, options.allow)
    if run is None:
        verdict = judged(None)
        words = ("ckptcheck", "same", path_word(old_path), path_word(new_path), *flags_of(options))
        _log_what_is_open(verdict, old, new, command(*words, "--outputs"), log)
    else:
        verdict = _after_running(run, pairs, judged, log)
    log.add(*verdict.differences)


def _require_sound_options(options: SameOptions) -> None:
    for_running = replace(options, old_key=None, new_key=None, allow=(), base=None)
    if not options.outputs and (words := flags_of(for_running)):
        raise CannotCheck(f"{words[0]} is for running the models; pass --outputs with it")


def _opened(path: str, key: str | None, log: Log) -> Checkpoint:
    checkpoint = open_checkpoint(path, key, log, is_for_torch=False)
    if not checkpoint.tensors:
        raise CannotCheck(f"{checkpoint.path} holds no tensors")
    return checkpoint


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


def _after_running(
    run: PairRun,
    pairs: Sequence[TensorPair],
    judged: Callable[[frozenset[str] | None], CopyVerdict],
    log: Log,
) -> CopyVerdict:
    from ckptcheck.commands.same.running import check_outputs

    by_numbers = judged(None)
    try:
        unused = check_outputs(run, pairs, log)
    except CannotCheck as obstacle:
        if not any(fact.is_error for fact in by_numbers.differences):
            raise
        # The numbers have answered the question already.
        log.skip("run", "the outputs", str(obstacle))
        return by_numbers
    if unused is None:
        return by_numbers
    if by_numbers.open_settings:
        log.check(f"that {_changed_settings(by_numbers)} made no difference for this input")
    verdict = judged(unused)
    if names := [name for pair in verdict.open_layouts for name in pair.new]:
        log.skip(
            "tensors",
            f"the new layout of {listing(names)}",
            "the input does not reach them; pass another --input",
        )
    return verdict


def _log_what_is_open(
    verdict: CopyVerdict, old: Checkpoint, new: Checkpoint, with_outputs: str, log: Log
) -> None:
    sides = (("old", old), ("new", new))
    needed = [f"--{side}-model" for side, checkpoint in sides if "model_type" not in checkpoint.settings]
    needed += ["--input"] if len(needed) == len(sides) else []
    why, closing = "only running both models shows that", None
    if needed:
        why += f"; pass --outputs with {listing(needed)}"
    else:
        closing = with_outputs
    if verdict.open_layouts:
        kinds = Counter(pair.how for pair in verdict.open_layouts)
        changes = listing((f"{number} {how}" for how, number in kinds.items()), len(kinds))
        log.skip(
            "tensors",
            f"whether the new model expects the layout of its tensors: {changes}",
            why,
            command=closing,
        )
    if verdict.open_settings:
        log.skip("setting", f"the effect of {_changed_settings(verdict)}", why, command=closing)
    if _files(old) == _files(new) and old.key == new.key:
        log.skip("file", "a copy", f"{old.path} and {new.path} are one file")


def _changed_settings(verdict: CopyVerdict) -> str:
    changes = verdict.open_settings
    return listing(f"{c.setting} ({value_text(c.was)}, now {value_text(c.now)})" for c in changes)


def _files(checkpoint: Checkpoint) -> set[str]:
    return {os.path.realpath(file.path) for file in checkpoint.files}

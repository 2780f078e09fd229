"""Give each difference that `fix` or `reindex` can remove the exact command, and what it costs.

A command is offered only after its own planning has been gone through, as far as the first byte written.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ckptcheck.commands.comparing import check_fit
from ckptcheck.compare.comparison import Comparison
from ckptcheck.compare.differences import (
    Absent,
    NothingLoads,
    Renamed,
    Reshaped,
    Resized,
    RowsByPosition,
    RowsDiffer,
    SettingChanged,
    ShownByRebuild,
    VocabularyOrder,
    VocabularySize,
    is_about_rows,
)
from ckptcheck.compare.matching import Match
from ckptcheck.compare.names import modules
from ckptcheck.compare.vocabularies import MAX_SPARE_ROWS
from ckptcheck.files.paths import is_within
from ckptcheck.fixes.formats import WRITABLE, can_write, is_whole_module, unused_name, usual_input, usual_out
from ckptcheck.fixes.renames import renamed_checkpoint
from ckptcheck.fixes.request import FixRequest
from ckptcheck.frameworks.loading import load_target
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.facts import Circumstance, Fact
from ckptcheck.records.facts.edits import CommandOffer, FitsByPosition, LearnedTensorsLost
from ckptcheck.records.log import Log
from ckptcheck.records.options import DiffOptions, FixOptions, VocabOptions
from ckptcheck.records.roles import ROLE_WORDS, WORD_ROLES
from ckptcheck.records.vocabulary import Pairing
from ckptcheck.records.wording import path_word

MAX_SUGGESTED_GLOBS = 3
MAX_OFFERED_SUB_MODELS = 4


def with_offers(facts: Sequence[Fact], comparison: Comparison, request: FixRequest) -> list[Fact]:
    """The comparison's differences are all that `fix` would meet, and `facts` those to be reported."""
    checkpoint = comparison.match.checkpoint
    if not checkpoint.source.is_local or not can_write(checkpoint):
        return list(facts)
    if comparison.match.loads_nothing:
        return [_with_sub_models(fact, comparison, request) for fact in facts]
    offer, reuse = _fix_offer(comparison, request), _reindex_offer(comparison.pairings)
    by_position = replace(request, fixing=replace(request.fixing, by_position=True))
    if offer is None and comparison.pairings and all(p.lacks_only_added_tokens for p in comparison.pairings):
        offer = _fix_offer(comparison, by_position)
    offered = []
    for fact in facts:
        if fact.is_error and reuse and is_about_rows(fact):
            fact = fact.given(reuse)
        if fact.is_error and offer:
            fact = _with_offer(fact, offer)
        elif fact.is_error and _lacks_old_vocabulary(fact) and (kept := _fix_offer(comparison, by_position)):
            fact = _with_offer(
                fact, RowsByPosition(kept.words) if _is_table_of_ids(fact) else FitsByPosition()
            )
        offered.append(fact)
    return offered


def _with_offer(fact: Fact, offer: Circumstance) -> Fact:
    """Each fix goes before the earlier ones, and settings that were seen to fit lose nothing."""
    shown = [each for each in fact.circumstances if isinstance(each, ShownByRebuild)]
    if not shown or isinstance(offer, FitsByPosition):
        return fact.given(offer)
    return replace(fact, circumstances=(*(c for c in fact.circumstances if c not in shown), offer, *shown))


def _is_table_of_ids(fact: Fact) -> bool:
    """Speakers, languages and the like, of which new data brings its own."""
    return isinstance(fact, RowsDiffer) and fact.role not in (*WORD_ROLES, *ROLE_WORDS.values())


def offers_for_rows(comparison: Comparison, options: DiffOptions) -> list[Fact]:
    """Where the question had no target of `diff`, so that the vocabularies' own path must serve as one."""
    match, facts = comparison.match, list(comparison.differences)
    home = _home(pairing.new.path for pairing in comparison.pairings)
    if home is None or not any(map(is_about_rows, comparison.errors)):
        return facts
    plain = DiffOptions(options.key, options.old_vocab, options.allow, resume=options.resume)
    # A run's own flags may add tokens that the path alone does not.
    for flags in dict.fromkeys([(), match.conventions.flags_for_vocabularies(match.model.settings)]):
        request, log = FixRequest(home, replace(plain, flags=flags, may_start_framework=False)), Log()
        try:
            model = load_target(home, match.checkpoint, request.options)
            asked = check_fit(match.checkpoint, model, request.options, log)
        except (CannotCheck, Fault):
            continue
        if all(
            any(ours.new.ids == theirs.new.ids for theirs in asked.pairings) for ours in comparison.pairings
        ):
            offered = {
                fact.keys: fact
                for fact in with_offers(asked.differences, asked.after(log.facts), request)
                if is_about_rows(fact)
            }
            return [_with_offers_of(offered.get(fact.keys), fact) for fact in facts]
    return facts


def offers_for_vocab(comparison: Comparison, paths: Sequence[str], options: VocabOptions) -> list[Fact]:
    """For rows, and for ids just past the end of a table. `paths` are those that the user named."""
    facts = offers_for_rows(comparison, DiffOptions(options.key, options.old_vocab))
    checkpoint = comparison.match.checkpoint
    # `fix` reads a file without a header as the default dtype.
    if not checkpoint.source.is_local or not can_write(checkpoint) or options.dtype:
        return facts
    return [_with_growth(fact, comparison, paths, options) for fact in facts]


def _fix_offer(comparison: Comparison, request: FixRequest) -> CommandOffer | None:
    match = comparison.match
    errors = [error for error in comparison.errors if error.rule not in request.fixing.ignore]
    path = match.checkpoint.path if request.out else usual_input(match.checkpoint)
    if not errors:
        return None
    is_plain = match.checkpoint.format in WRITABLE and not (is_whole_module(match.checkpoint) or match.globs)
    if is_plain and len(errors) == 1 and isinstance(errors[0], Renamed) and not request.options.resume:
        # The commonest case needs no plan, which takes long for very many tensors.
        out = request.out or usual_out(match.checkpoint, keeps_names=False)
        return CommandOffer("rename", request.words(path, out), {})
    from ckptcheck.fixes.copy import accepts
    from ckptcheck.fixes.plan import make_plan

    plan = make_plan(comparison, request.fixing, request.stored_as)
    if globs := _globs_to_allow(match, plan.left):
        allow = (*request.options.allow, *globs)
        request = replace(request, options=replace(request.options, allow=allow))
        comparison = replace(comparison, match=replace(match, globs=allow))
        plan = make_plan(comparison, request.fixing, request.stored_as)
    keeps_names = not (plan.renamed or plan.dropped or plan.transfers or match.missing)
    out = request.out or usual_out(match.checkpoint, keeps_names)
    if not accepts(path, out, comparison, plan, request):
        return None
    is_rows = plan.changes_rows and any(map(is_about_rows, errors))
    if plan.transfers and not is_rows:
        return CommandOffer("convert", request.words(path, out), plan.losses)
    return CommandOffer("rows" if is_rows else "fit", request.words(path, out), plan.losses)


def _with_sub_models(fact: Fact, comparison: Comparison, request: FixRequest) -> Fact:
    """A command for each. The others are dropped, so every one of them is lossy."""
    if not isinstance(fact, NothingLoads):
        return fact
    match, parts = comparison.match, fact.sub_models[:MAX_OFFERED_SUB_MODELS]
    # Each offer goes before the earlier ones.
    for part in reversed(parts):
        pattern = {f"{part}.*": "*"}
        try:
            checkpoint, stored_as, _ = renamed_checkpoint(match.checkpoint, pattern)
            model = load_target(request.target, checkpoint, request.options)
        except (CannotCheck, Fault):
            continue
        stored_as = {name: request.stored_as.get(was, was) for name, was in stored_as.items()}
        fixing = replace(request.fixing, renames={**request.fixing.renames, **pattern})
        picked = check_fit(checkpoint, model, request.options, Log())
        if offer := _fix_offer(picked, replace(request, fixing=fixing, stored_as=stored_as)):
            fact = fact.given(replace(offer, purpose="part", subjects=[part]))
    return fact


def _with_offers_of(offered: Fact | None, fact: Fact) -> Fact:
    if offered and fact.is_error and is_about_rows(fact):
        for circumstance in offered.circumstances:
            if isinstance(circumstance, CommandOffer | FitsByPosition):
                fact = fact.given(circumstance)
    return fact


def _with_growth(fact: Fact, comparison: Comparison, paths: Sequence[str], options: VocabOptions) -> Fact:
    from ckptcheck.compare.data.facts import FieldFact, IdsOutOfRange
    from ckptcheck.fixes.growth import growths

    def lies_in(other: Fact, path: str) -> bool:
        return is_within(os.path.abspath(other.path or ""), os.path.abspath(path))

    data = next((path for path in paths if lies_in(fact, path)), None)
    if not (data and fact.is_error and isinstance(fact, IdsOutOfRange)):
        return fact
    for name, table, rows in growths([fact], comparison.match.conventions, options.fields):
        if rows - fact.scanned.bound.limit.rows > MAX_SPARE_ROWS:
            continue  # More likely another tokenizer's ids, which new rows would only hide.
        met = [
            e for e in comparison.errors if len(paths) == 1 or (isinstance(e, FieldFact) and lies_in(e, data))
        ]
        request = FixRequest(data, DiffOptions(options.key), FixOptions(fields={name: table}))
        if offer := _fix_offer(Comparison(comparison.match, (), met), request):
            return fact.given(replace(offer, purpose="grow", subjects=[f"{table} to {rows} rows"]))
    return fact


def _lacks_old_vocabulary(fact: Fact) -> bool:
    if isinstance(fact, VocabularySize):
        return fact.pairing.old is None
    # The rows that an adapter trained are not to be cut to fit its base.
    return (
        isinstance(fact, RowsDiffer | SettingChanged)
        and is_about_rows(fact)
        and not fact.match.model.loader.loads_adapter
    )


def _globs_to_allow(match: Match, left: Sequence[Fact]) -> list[str]:
    """`--allow` for what is left, where that is a part such as a head and not most of the model."""
    embeddings = match.conventions.embeddings() if left else []
    heads = {name for embedding in embeddings if embedding.role == "labels" for name in embedding.axes}
    positions = {name for embedding in embeddings if embedding.role == "positions" for name in embedding.axes}
    names_after_load = {match.stored_name(name): name for name in match.old}
    names: list[str] = []
    globs: list[str] = []
    for error in left:
        is_head = (
            is_about_rows(error) and not isinstance(error, VocabularyOrder) and heads.issuperset(error.keys)
        )
        if isinstance(error, LearnedTensorsLost) and error.globs:
            globs += error.globs
        elif is_head or isinstance(error, Absent | Resized | Reshaped):
            names += [match.pairs.get(names_after_load.get(key, key), key) for key in error.keys]
        else:
            return []
    side = match.new or match.old
    globs += modules(names, side)
    is_part = 2 * len(names) <= len(side) and positions.isdisjoint(names)
    return globs if is_part and len(globs) <= MAX_SUGGESTED_GLOBS else []


def _reindex_offer(pairings: Sequence[Pairing]) -> CommandOffer | None:
    """Where the new dictionaries lie in a folder with the ids that they encoded."""
    pairs = {(p.new.path, p.old.path): (p.new, p.old) for p in pairings if p.old}
    if not pairs or not all(p.old for p in pairings):
        return None
    data, old = (_home((paths[side] for paths in pairs), folder=True) for side in (0, 1))
    if (
        not data
        or not old
        or not os.path.isdir(data)
        or not any(name.endswith(".idx") for name in os.listdir(data))
    ):
        return None
    from ckptcheck.fixes.edits import TOKENS_UNKNOWN
    from ckptcheck.fixes.token_map import other_splitting, unknown_tokens

    if any(a.format != b.format or other_splitting(a, b) for a, b in pairs.values()):
        return None
    unknown = [unknown_tokens(a, b) for a, b in pairs.values()]
    if any(is_most for _, is_most in unknown):
        return None
    losses = +Counter({TOKENS_UNKNOWN: sum(number for number, _ in unknown)})
    olds = list(dict.fromkeys(paths[1] for paths in pairs))
    # A folder may hold more dictionaries than the old ones.
    to = olds[0] if len(olds) == 1 else old
    words = [
        "ckptcheck",
        "reindex",
        path_word(data),
        "--to",
        to,
        "-o",
        path_word(unused_name(data, "reused")),
    ]
    return CommandOffer("reindex", words, losses, olds)


def _home(paths: Iterable[str], folder: bool = False) -> str | None:
    """The one file, or else the one folder, that holds them all."""
    files = set(paths)
    homes = files if len(files) == 1 and not folder else {os.path.dirname(p) or os.curdir for p in files}
    return homes.pop() if len(homes) == 1 else None

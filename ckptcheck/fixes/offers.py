"""Give each finding that `fix` or `reindex` can mend the exact command, and what it costs.

A command is offered only where its own plan leaves no error, since `fix` would otherwise write nothing.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from ckptcheck.files.paths import is_within
from ckptcheck.fixes.formats import can_write, unused_name, usual_input, usual_out
from ckptcheck.fixes.situation import Situation
from ckptcheck.frameworks.general import Framework
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.options import DiffOptions, FixOptions, VocabOptions
from ckptcheck.records.source import Source
from ckptcheck.records.target import Target
from ckptcheck.records.vocabulary import Pairing
from ckptcheck.records.wording import command, cost, count, listing, path_word
from ckptcheck.rules.keys import modules
from ckptcheck.rules.matching import Match
from ckptcheck.rules.vocabulary_fit import MAX_SPARE_ROWS

MAX_SUGGESTED_GLOBS = 3

_ON_ROWS = ("vocab-size", "vocab-order")
_ON_LAYERS = ("missing-keys", "shape-mismatch")
_MENDABLE = (
    *_ON_ROWS,
    *_ON_LAYERS,
    "renamed-keys",
    "unexpected-keys",
    "dtype-mismatch",
    "resume-state",
    "special-token",
)
_BY_POSITION = Fix(
    "If tokens were only added or removed at the end, run ckptcheck fix with --by-position "
    "(lossy: it proves nothing about the tokens)",
    lossy=True,
)


def for_target(
    situation: Situation, target: str, options: FixOptions | None = None, out: str | None = None
) -> list[Finding]:
    """The situation's findings with their offers. `target` is spelled as on the command line."""
    findings = list(situation.findings)
    if not situation.checkpoint.source.is_local or not can_write(situation.checkpoint):
        return findings
    fix = _fix(situation, target, options or FixOptions(), out)
    reuse = _reuse(situation)
    unknown = {name for p in situation.pairings if p.old is None for name in p.embedding.axes}

    def offers(finding: Finding) -> Iterator[Fix]:
        if fix and finding.rule in _MENDABLE:
            yield fix
        if reuse and finding.rule in _ON_ROWS:
            yield reuse
        yield from finding.fixes
        if (
            not fix
            and finding.rule == "vocab-size"
            # Rows of an adapter's base are not in the file that would be fixed.
            and finding.path == situation.checkpoint.path
            and (not situation.pairings or unknown & set(finding.keys))
        ):
            yield _BY_POSITION

    return _offering(findings, offers)


def for_vocabularies(
    findings: Sequence[Finding], framework: Framework, pairings: Sequence[Pairing], options: DiffOptions
) -> list[Finding]:
    """Where the question was not asked with a target of `diff`, and the vocabularies' own path must serve."""
    from ckptcheck.targets import vocabulary
    from ckptcheck.targets.request import Request

    about_rows = [finding for finding in findings if finding.rule in _ON_ROWS and finding.severity == "error"]
    home = _home(pairing.new.path for pairing in pairings) if about_rows else None
    checkpoint = framework.checkpoint
    found = vocabulary.load(Request(Source(home), checkpoint, options)) if home else None
    # A run's own flags may add tokens that the path alone does not.
    alone = framework.at_run_time(found.vocabularies) if found else []
    if not home or not all(any(p.new.ids == v.ids for v in alone) for p in pairings):
        return list(findings)
    match = Match(checkpoint.tensors, {}, globs=options.allow)
    plain = DiffOptions(options.key, options.old_vocab, options.allow, resume=options.resume)
    situation = Situation(framework, match, pairings, Target(home, "vocabulary"), plain, about_rows)
    offered = dict(zip(map(id, about_rows), for_target(situation, home), strict=True))
    return [offered.get(id(finding), finding) for finding in findings]


def for_data(
    findings: Sequence[Finding], framework: Framework, paths: Sequence[str], options: VocabOptions
) -> list[Finding]:
    """Ids just past the end of a table. `paths` are those that the user named."""
    from ckptcheck.fixes.edits import ROWS_UNTRAINED, spelled
    from ckptcheck.fixes.growth import growths

    checkpoint = framework.checkpoint

    def offers(finding: Finding) -> Iterator[Fix]:
        yield from finding.fixes
        place = os.path.abspath(finding.path or "")
        data = [path for path in paths if is_within(place, os.path.abspath(path))]
        for field, table, rows in growths([finding], framework, options.fields) if data else ():
            if rows - finding.data["limit"] > MAX_SPARE_ROWS:
                continue  # More likely another tokenizer's ids, which new rows would only hide.
            losses = spelled({ROWS_UNTRAINED: rows - finding.data["limit"]})
            words = ["--field", f"{field}={table}", *_flags(DiffOptions(options.key))]
            line = _line(
                "fix", [usual_input(checkpoint), data[0]], words, usual_out(checkpoint, keeps_names=True)
            )
            yield Fix(f"Grow {table} to {rows} rows, in the model too ({cost(losses)})", line, lossy=True)

    # `fix` reads a file without a header as the default dtype.
    is_possible = checkpoint.source.is_local and can_write(checkpoint) and options.dtype is None
    return _offering(findings, offers) if is_possible else list(findings)


def _offering(findings: Iterable[Finding], offers: Callable[[Finding], Iterable[Fix]]) -> list[Finding]:
    return [replace(f, fixes=tuple(offers(f))) if f.severity == "error" else f for f in findings]


def _fix(situation: Situation, target: str, options: FixOptions, out: str | None) -> Fix | None:
    rules = {finding.rule for finding in situation.errors} - set(options.ignore)
    if not rules or not rules.issubset(_MENDABLE):
        return None
    if (
        rules == {"renamed-keys"}
        and len(situation.errors) == 1
        and situation.match.renamed
        and not situation.match.globs
    ):
        # The commonest case needs no plan, which takes long for very many tensors.
        title, losses, keeps_names = "Rename the keys in a copy", list[str](), False
    else:
        from ckptcheck.fixes.edits import spelled
        from ckptcheck.fixes.moments import plan_moments
        from ckptcheck.fixes.plan import make_plan

        plan = make_plan(situation, options)
        if plan.left and (wider := _allowing(situation, plan.left)):
            situation, plan = wider, make_plan(wider, options)
        plan_moments(
            situation.checkpoint, plan, situation, own=True, beside=situation.checkpoint.source.is_dir()
        )
        if plan.left:
            return None
        losses, keeps_names = (
            spelled(plan.losses),
            not (plan.renamed or plan.dropped or situation.match.missing),
        )
        is_rows = not rules.isdisjoint(_ON_ROWS) and plan.changes_rows
        title = "Keep the new vocabulary, and fit a copy to it" if is_rows else "Write a copy that fits"
    own = [word for old, new in options.renames.items() for word in ("--rename", f"{old}={new}")]
    own += [*(["--by-position"] if options.by_position else []), *(["--force"] if options.force else [])]
    own += ["--init", options.init] if options.init != FixOptions.init else []
    own += ["--shard-size", str(options.shard_size)] if options.shard_size else []
    own += [word for rule in options.ignore for word in ("--ignore", rule)]
    path = situation.checkpoint.path if out else usual_input(situation.checkpoint)
    out = out or usual_out(situation.checkpoint, keeps_names)
    line = _line("fix", [path, target], [*_flags(situation.options), *own], out)
    flags = f" {command('--', *situation.options.flags)}" if situation.options.flags else ""
    return Fix(f"{title} ({cost(losses)})", line + flags, bool(losses))


def _allowing(situation: Situation, left: Sequence[Finding]) -> Situation | None:
    """With `--allow` for what is left, where that is a part such as a head and not most of the model."""
    match = situation.match
    if any(finding.rule not in _ON_LAYERS and not _is_head(finding, situation) for finding in left):
        return None
    arrivals = {situation.stored(name): name for name in match.old}
    names = [match.pairs.get(arrivals.get(key, key), key) for finding in left for key in finding.keys]
    positions = {n for e in situation.framework.embeddings() if e.role == "positions" for n in e.axes}
    globs = modules(names, match.new or match.old)
    is_part = 2 * len(names) <= len(match.new or match.old) and positions.isdisjoint(names)
    if not names or len(globs) > MAX_SUGGESTED_GLOBS or not is_part:
        return None
    allow = (*situation.options.allow, *globs)
    return replace(
        situation, match=replace(match, globs=allow), options=replace(situation.options, allow=allow)
    )


def _is_head(finding: Finding, situation: Situation) -> bool:
    heads = {name for e in situation.framework.embeddings() if e.role == "labels" for name in e.axes}
    return finding.rule == "vocab-size" and heads.issuperset(finding.keys)


def _reuse(situation: Situation) -> Fix | None:
    """Where the new dictionaries lie in a folder with the ids that they encoded."""
    pairs = {(p.new.path, p.old.path): (p.new, p.old) for p in situation.pairings if p.old}
    if not pairs or not all(p.old for p in situation.pairings):
        return None
    data, old = (_home((paths[side] for paths in pairs), folder=True) for side in (0, 1))
    if not data or not old or not any(name.endswith(".idx") for name in os.listdir(data)):
        return None
    from ckptcheck.fixes.token_map import other_splitting, unknown_tokens

    if any(a.format != b.format or other_splitting(a, b) for a, b in pairs.values()):
        return None
    unknown = [unknown_tokens(a, b) for a, b in pairs.values()]
    if any(is_most for _, is_most in unknown):
        return None
    total = sum(number for number, _ in unknown)
    losses = [f"{count(total, 'token becomes', 'tokens become')} <unk>"] if total else []
    olds = list(dict.fromkeys(paths[1] for paths in pairs))
    # A folder may hold more dictionaries than the old ones.
    to = olds[0] if len(olds) == 1 else old
    title = f"Keep the checkpoint, and re-encode the data with {listing(olds)} ({cost(losses)})"
    return Fix(title, _line("reindex", [data], ["--to", to], unused_name(data, "reused")), bool(losses))


def _home(paths: Iterable[str], folder: bool = False) -> str | None:
    """The one file, or else the one folder, that holds them all."""
    files = set(paths)
    homes = files if len(files) == 1 and not folder else {os.path.dirname(p) or os.curdir for p in files}
    return homes.pop() if len(homes) == 1 else None


def _line(name: str, inputs: Sequence[str], flags: Sequence[str], out: str) -> str:
    return command("ckptcheck", name, *map(path_word, inputs), *flags, "-o", path_word(out))


def _flags(options: DiffOptions) -> Iterator[str]:
    single = {
        "--key": options.key,
        "--old-vocab": options.old_vocab,
        "--base": options.base,
        "--python": options.python,
        "--class": options.model_class,
        "--world-size": options.world_size,
    }
    for flag, value in (*single.items(), *(("--allow", glob) for glob in options.allow)):
        yield from () if value is None else (flag, str(value))
    for name, value in options.arguments.items():
        from ckptcheck.config.flags import literal

        yield from ("--arg", f"{name}={value if literal(str(value)) == value else repr(value)}")
    yield from (
        flag for flag, is_set in (("--resume", options.resume), ("--values", options.values)) if is_set
    )

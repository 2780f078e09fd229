"""Settings that decide the architecture, or what it computes, and that differ from the saved ones."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal

from ckptcheck.compare.differences import SettingChanged, SettingOutcome
from ckptcheck.compare.matching import Match
from ckptcheck.compare.setting_causes import adds_or_removes, is_preset
from ckptcheck.config.setting_names import known_kind, name_of
from ckptcheck.conventions.general import Conventions
from ckptcheck.records.facts import Fact, Severity
from ckptcheck.records.roles import WORD_ROLES
from ckptcheck.records.settings import SettingChange, leaves, setting

# Some position tables keep rows for padding.
MAX_SPARE_POSITIONS = 2
# Up to here, any setting and any dimension may be equal by chance.
MAX_COMMON_NUMBER = 12

_COUNTS_THE_RUN = re.compile(
    r"step|iter|epoch|update|every|interval|freq|batch|warm|seed|sample|decay|save|log"
)
_POSITION_TABLE = re.compile(r"pos|(^|\.)w?pe(\.|$)", re.I)

# Settings of models that number their positions without looking at any token.
_PLAIN_POSITIONS = ("rope_theta", "rotary_emb_base", "n_positions")

# "unjudged" is a change of which nothing can be said, and None one that does no harm.
Verdict = tuple[Severity, SettingOutcome] | Literal["unjudged"] | None


class HeadLeftBehind(Fact):
    """Heads that had as many classes as another in training, and were not changed with it."""

    rule = "setting-changed"
    topic = "setting_changed"
    change: SettingChange
    others: Sequence[str]
    model: str


def setting_differences(
    changes: Sequence[SettingChange], match: Match, explaining: Sequence[SettingChange] = ()
) -> tuple[list[Fact], list[SettingChange]]:
    """For the changes that explain no difference of tensors. Also returns those that cannot be judged."""
    knows_tensors = match.model.knows_every_tensor
    groups: dict[object, tuple[Severity, SettingOutcome, list[SettingChange]]] = {}
    is_overridden = any(_is_not_built_with(change, match) for change in changes)
    unjudged = list(changes) if is_overridden else []
    for change in () if is_overridden else changes:
        if _is_idle_token_id(change, match) or any(_follows_from(change, cause) for cause in explaining):
            continue
        verdict = _beside_tensors(change, match) if knows_tensors else _alone(change, match)
        if verdict == "unjudged":
            unjudged.append(change)
        elif verdict:
            # A built model repeats a setting in those that follow from it.
            same = (verdict, repr(change.was), repr(change.now), knows_tensors or change.word)
            groups.setdefault(same, (*verdict, []))[2].append(change)
    differences: list[Fact] = []
    for severity, outcome, group in groups.values():
        shaped = _shaped_by(group[0], match.conventions)
        keys = tuple(shaped) if group[0].kind == "vocabulary" else ()
        differences.append(
            SettingChanged(match.checkpoint.path, match, shaped, group, outcome, keys=keys, severity=severity)
        )
    return [*differences, *_heads_left_behind(changes, match)], unjudged


def _is_not_built_with(change: SettingChange, match: Match) -> bool:
    """A script may lay other values over its flags, which the model's widths then show."""
    if not (match.model.has_run_settings and change.saved_in and change.is_known and change.kind == "width"):
        return False
    sizes = [size for tensor in match.new.values() for size in tensor.shape]
    return not match.reshaped and change.was in sizes and change.now not in sizes


def _heads_left_behind(changes: Sequence[SettingChange], match: Match) -> list[Fact]:
    change = next(
        (each for each in changes if each.kind == "labels" and each.is_known and each.in_model), None
    )
    if change is None or match.model.tensors is not None:
        return []
    others = [
        ".".join(path)
        for path, value in leaves(match.model.settings)
        if value == change.was and (name := name_of(path)).about == "model" and known_kind(name) == "labels"
    ]
    return [HeadLeftBehind(None, change, others, match.model.path, severity="warning")] if others else []


def _is_idle_token_id(change: SettingChange, match: Match) -> bool:
    """Fine-tuning often sets these. RoBERTa numbers its positions from one, and CLIP pools at the other."""
    if change.word not in ("pad_token_id", "eos_token_id"):
        return False
    saved = match.model.saved_settings or match.checkpoint.settings
    pools = "SequenceClassification" in str(saved.get("architectures"))
    return change.was is None or (not pools and any(setting(saved, name) for name in _PLAIN_POSITIONS))


def _follows_from(change: SettingChange, cause: SettingChange) -> bool:
    """A config class works some settings out from others: a list for each layer, or a share of the width."""
    if change.is_known:
        return False
    if isinstance(change.was, list) and isinstance(change.now, list):
        return cause.kind == "layers" and len(change.was) != len(change.now)
    if {type(value) for value in (change.was, change.now, cause.was, cause.now)} != {int}:
        return False
    return bool(change.was * cause.now == change.now * cause.was)


def _by_its_place(change: SettingChange) -> Verdict:
    """For a change that neither its name nor a tensor tells about."""
    return ("warning", "may compute") if change.in_model else "unjudged"


def _beside_tensors(change: SettingChange, match: Match) -> Verdict:
    """The model's tensors are known, and this change moved none that counts."""
    one_sided = [*match.missing, *match.unexpected]
    if one_sided and all(map(match.allows, one_sided)) and adds_or_removes(change, one_sided):
        return None
    if not change.is_known:
        sizes = (zip(match.old[n].shape, match.new[n].shape, strict=False) for n in match.reshaped)
        is_excused = any((change.was, change.now) in pairs for pairs in sizes)
        return None if is_excused or _is_cut_short(change) else _by_its_place(change)
    if change.word == "tie_weights" and not match.model.loader.stops_on_missing:
        # Some versions of such a loader keep both tensors where they differ.
        return "warning", "may compute"
    if change.kind == "computes":
        return "error", "silent"
    if change.kind == "family" and not is_preset(change):
        return "warning", "other network"
    if change.kind == "layers" and not (match.missing or match.unexpected or match.dropped):
        return "warning", "shared layers"
    return None


def _is_cut_short(change: SettingChange) -> bool:
    """One entry for each layer: the count is judged apart."""
    if not (isinstance(change.was, list) and isinstance(change.now, list) and change.word.endswith("types")):
        return False
    return all(was == now for was, now in zip(change.was, change.now, strict=False))


def _alone(change: SettingChange, match: Match) -> Verdict:
    """Only the checkpoint's tensors are known, so they must show that the setting shapes them."""
    values = (change.was, change.now)
    if match.model.tensors is None and None in values and not any(isinstance(v, bool | str) for v in values):
        # An unset number is worked out from the others, and may come to the same.
        return "unjudged" if change.is_known else _by_its_place(change)
    shaped = _shaped_by(change, match.conventions)
    if (
        change.kind not in ("computes", "layers")
        and shaped
        and match.globs
        and all(map(match.allows, shaped))
    ):
        return "note", "allowed"
    if not change.is_known:
        if _is_only_cause(change, shaped, match):
            return "error", "resized"
        is_size = change.kind in ("width", "vocabulary", "labels", "positions")
        if shaped and (is_size or (change.kind == "size" and change.in_model)):
            return "warning", "stops if size"
        if type(change.now) is int and is_telling_size(change.word, change.was, match.conventions):
            return "warning", "stops if size"
        return None if _is_cut_short(change) else _by_its_place(change)
    if change.kind == "computes":
        return "error", "misfit or silent"
    if change.kind == "family":
        is_sure = not is_preset(change) and not change.setting.endswith(("name", "_target_", "class_path"))
        return ("error", "stops") if is_sure else ("warning", "stops if other network")
    if change.kind == "labels" and not match.model.loader.stops_on_missing:
        return "warning", "new head"
    if change.kind != "positions":
        return "error", "stops"
    if not shaped:
        return None
    if "position" in change.word or change.word in ("block_size", "n_ctx"):
        return "error", "resized"
    return "warning", "stops if size"


def is_telling_size(name: str, value: object, conventions: Conventions) -> bool:
    """Whether a setting has a dimension of the tensors for its value, and hardly by chance."""
    if type(value) is not int or value <= MAX_COMMON_NUMBER or _COUNTS_THE_RUN.search(name):
        return False
    if any(table.role in WORD_ROLES and table.rows == value for table in conventions.embeddings()):
        return True
    shapes = (tensor.shape for tensor in conventions.checkpoint.tensors.values())
    is_round = value % 4 == 0 or value % 5 == 0
    return not is_round and any(len(shape) > 1 and value in shape[:2] for shape in shapes)


def _is_only_cause(change: SettingChange, shaped: Sequence[str], match: Match) -> bool:
    """A size of the model that its matrices have, and that no other saved setting could have given them."""
    if not (change.in_model and change.is_only_source and change.kind in ("width", "size")):
        return False
    shapes = (match.checkpoint.tensors[name].shape for name in shaped)
    return any(len(shape) > 1 and change.was in shape[:2] for shape in shapes)


def _shaped_by(change: SettingChange, conventions: Conventions) -> list[str]:
    tensors = conventions.checkpoint.tensors
    if type(change.was) is not int or change.was < 2:
        return []
    if change.kind == "positions":
        sizes = set(range(change.was, change.was + MAX_SPARE_POSITIONS + 1))
        sides = [side for side, word in (("encoder", "target"), ("decoder", "source")) if word in change.word]
        return [
            name
            for name, tensor in tensors.items()
            if _POSITION_TABLE.search(name)
            and sizes & set(tensor.shape[:-1])
            and not any(side in name for side in sides)
        ]
    roles = {"vocabulary": WORD_ROLES, "unknown": WORD_ROLES, "labels": ("labels",)}.get(change.kind, ())
    tables = (
        [e for e in conventions.embeddings() if e.role in roles and e.rows == change.was] if roles else []
    )
    named = [name for table in tables for name in table.axes]
    return named or [name for name, tensor in tensors.items() if change.was in tensor.shape]

"""What a model expects of a checkpoint, and how its loader treats a difference."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from typing import Any, NamedTuple

from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.facts import Fact
from ckptcheck.records.findings import Skipped
from ckptcheck.records.frozen import Frozen
from ckptcheck.records.settings import SavedConfig, SettingChange
from ckptcheck.records.training import Optimizer
from ckptcheck.records.vocabulary import Vocabulary


class Loader(NamedTuple):
    """The code that will do the loading, and what stops it."""

    name: str = "load_state_dict"
    stops_on_missing: bool = True
    stops_on_unexpected: bool = True
    # Its repairs, as far as a spec can record them: a first part of names that it adds or removes, dotted
    # parts that it replaces, and globs for the spare tensors that it drops on purpose.
    prefix: str = ""
    renames: Mapping[str, str] = {}
    drops: tuple[str, ...] = ()
    # What it does beyond those, which a spec must leave unchecked.
    unrecorded: tuple[str, ...] = ()
    # Whether what it loads goes on top of a base model, whose sizes must follow the checkpoint's.
    loads_adapter: bool = False


class Binding(NamedTuple):
    """Axes that the target itself says a vocabulary indexes."""

    vocabulary: Vocabulary
    axes: Mapping[str, int]


class Experiment(NamedTuple):
    """The shapes of the model's tensors when it was built with one setting put back."""

    change: SettingChange
    shapes: Mapping[str, tuple[int, ...]]


class Model(Frozen):
    """Any part may be absent: a dictionary has no tensors, and a spec may have no settings."""

    path: str
    # None where the model's tensors are not known. An empty dtype, or the layout "lazy", accepts any.
    tensors: Mapping[str, Tensor] | None = None
    # Whether tensors that are not listed go unjudged.
    partial: bool = False
    loader: Loader = field(default_factory=Loader)
    # Tensors that the loader rebuilds or supplies when they are absent.
    optional: frozenset[str] = frozenset()
    # Groups of which the loader needs only one member.
    ties: tuple[tuple[str, ...], ...] = ()
    # Tensors of the checkpoint that the loader drops on purpose.
    dropped: frozenset[str] = frozenset()
    # The checkpoint's tensors after the loader's own renames and conversions; None where it makes none.
    tensors_after_load: Mapping[str, Tensor] | None = None
    # For each of those that has a new name, the name that it has in the checkpoint.
    stored_names: Mapping[str, str] = field(default_factory=dict)
    vocabularies: tuple[Vocabulary, ...] = ()
    bindings: tuple[Binding, ...] = ()
    # By a vocabulary's path: whether its tokens still have the ids that a spec recorded.
    kept_orders: Mapping[str, bool] = field(default_factory=dict)
    # Names for dimensions: a spec's sizes.
    sizes: Mapping[str, int] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    # The checkpoint's settings as the same framework reads them, defaults filled in; None to use the saved.
    saved_settings: Mapping[str, Any] | None = None
    # What else the checkpoint's run saved, and the files that `settings` were read from.
    saved_configs: tuple[SavedConfig, ...] = ()
    config_files: tuple[str, ...] = ()
    # By a setting's path: its file and line, or that the command sets it.
    set_in: Mapping[tuple[str, ...], str] = field(default_factory=dict)
    # The sizes, as `inspect` names them, to which the code fits the weights on purpose.
    adapts: frozenset[str] = frozenset()
    # The flags of a run to be resumed, where the target describes only its model.
    run: Mapping[str, Any] = field(default_factory=dict)
    # Set where the target is itself a checkpoint.
    checkpoint: Checkpoint | None = None
    remarks: tuple[Fact | Skipped, ...] = ()
    # The trainable parameters in `model.parameters()` order, tied ones once; None where not known.
    parameters: tuple[str, ...] | None = None
    # What of its tensors is not known, where its loader can say more than that they are not described.
    unknown_tensors: Skipped | None = None
    # The fields of `DiffOptions` that went into it, among those that say how a model is built.
    built_with: tuple[str, ...] = ()
    # Whether it was read from a spec, which states each dtype on purpose.
    is_spec: bool = False
    # Whether `--build` made it, so that its settings are all those of a run, and it can be built again.
    has_run_settings: bool = False
    experiments: tuple[Experiment, ...] = ()
    # Those that its script makes for it, where they are known.
    optimizers: tuple[Optimizer, ...] = ()

    @property
    def is_only_vocabularies(self) -> bool:
        return self.tensors is None and not self.settings and bool(self.vocabularies)

    @property
    def knows_every_tensor(self) -> bool:
        return self.tensors is not None and not self.partial

    @property
    def paths(self) -> list[str]:
        """The files that it was read from; for `file.py:Name`, that file."""
        own = [self.path, self.path.rpartition(":")[0] or self.path]
        return [
            *own,
            *(self.checkpoint.paths if self.checkpoint else ()),
            *(v.path for v in self.vocabularies),
        ]

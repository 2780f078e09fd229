"""Set a target's settings against those that were saved with the checkpoint."""

from __future__ import annotations

from ckptcheck.frameworks.general import Framework
from ckptcheck.records.log import Log
from ckptcheck.records.target import Target
from ckptcheck.records.wording import count, listing
from ckptcheck.rules.matching import Match
from ckptcheck.rules.settings import changed_settings
from ckptcheck.rules.settings_causes import explain
from ckptcheck.rules.settings_pairs import compare_settings


def check_settings(framework: Framework, target: Target, match: Match, log: Log, first: int) -> None:
    """The log's findings from `first` on are this comparison's. Those that a setting explains are joined."""
    checkpoint = framework.checkpoint
    saved = checkpoint.settings if target.saved_settings is None else target.saved_settings
    shared, changes, unmatched = compare_settings(saved, target.settings)
    if not shared:
        why = "saved none under these names" if saved else "saved none"
        log.skip("settings that no shape shows, such as heads and activation", f"{checkpoint.path} {why}")
        return
    log.findings[first:], changes = explain(log.findings[first:], changes, target.path)
    log.take(changed_settings(changes, framework, target, match))
    log.check(f"{count(shared, 'setting')} of {target.path} against the saved ones")
    if unmatched and target.tensors is None:
        log.skip(listing(unmatched, 6), f"{checkpoint.path} saved no value to set against that")

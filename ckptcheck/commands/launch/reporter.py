"""Run the checks of a script one by one, and report each cause once, at the word that leads to it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ckptcheck.compare.data.facts import FieldFact
from ckptcheck.compare.differences import TensorDifference, changed_setting
from ckptcheck.config.options import plain
from ckptcheck.jobs.facts import AtWord, PartSwitched
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.records.errors import CannotCheck, Fault, broken, cause_of
from ckptcheck.records.facts import Fact
from ckptcheck.records.findings import GapCode
from ckptcheck.records.log import Log
from ckptcheck.shell.disk import shown
from ckptcheck.shell.words import Word


class LaunchReporter:
    def __init__(self, log: Log) -> None:
        self.log = log
        # The paths that have an error.
        self.failed: set[str] = set()
        self._reported: set[object] = set()

    def attempt(self, code: GapCode, what: str, path: str, check: Callable[[Log], object]) -> list[Fact]:
        """Run one check of `path`. Whatever stops it leaves the rest of the script to be checked."""
        own = Log()
        try:
            check(own)
        except Fault as fault:
            own.add(fault.fact)
        except PermissionError as error:
            damage = f"may not be read: {cause_of(error)}"
            own.add(broken(error.filename or path, damage, "Have its owner let you read it").fact)
        except (CannotCheck, OSError) as obstacle:
            own.skip(code, what, str(obstacle), path)
        if own.has_errors:
            own.coverage.settle(path)
        self.log.take_coverage(own)
        return own.facts

    def report(self, job: Job, need: RequiredPath, facts: Sequence[Fact]) -> None:
        for fact in facts:
            if fact.is_error:
                self.failed.add(shown(need.found.path))
            # Other lines repeat a file, and a loop repeats a line with other files.
            cause = _cause(fact)
            places: list[object] = [(cause, fact.path)]
            if isinstance(fact, TensorDifference | FieldFact):
                places.append((cause, need.word.spot))
            if not self._reported.isdisjoint(places):
                continue
            self._reported.update(places)
            unsure = job.command.depends_on if fact.is_error else None
            at = AtWord(_word_at_fault(job, need, fact), is_about_file=True, depends_on=unsure)
            is_doubted = unsure or (fact.is_error and need.severity == "note")
            self.log.add(fact.given(at, "warning" if is_doubted else None))


def _cause(fact: Fact) -> object:
    """Equal for facts that say the same, whichever file they say it of."""
    plain = [
        value for name, value in vars(fact).items() if name != "path" and isinstance(value, str | int | float)
    ]
    return type(fact), fact.keys, tuple(plain), str(changed_setting(fact))


def _word_at_fault(job: Job, need: RequiredPath, fact: Fact) -> Word:
    """The flag or default whose value has changed, or else the one that names the file."""
    change = changed_setting(fact)
    name = fact.switch if isinstance(fact, PartSwitched) else change and change.setting
    changed = (job.options.get(plain(name)) or job.defaults.get(name)) if name and not need.implicit else None
    return changed.word if changed else need.word

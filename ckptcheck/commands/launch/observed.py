"""`launch --build`: judge what a program was seen to restore, whether or not its command names it."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from ckptcheck.commands.launch.fit_coverage import dry_run_command
from ckptcheck.commands.launch.reporter import LaunchReporter
from ckptcheck.commands.launch.watching import named_inputs
from ckptcheck.compare.resume.facts import MomentsOutOfOrder, OtherGroups
from ckptcheck.files.paths import is_within
from ckptcheck.files.suffixes import CHECKPOINT_SUFFIXES
from ckptcheck.jobs.facts import ScriptMayCope
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.records.facts import Fact
from ckptcheck.records.scripts import Observation, SeenFile, SeenOptimizer
from ckptcheck.records.source import Source
from ckptcheck.records.wording import count, listing
from ckptcheck.shell.disk import Presence, shown
from ckptcheck.shell.words import SourceSpan, Word

# Each costs a further run of the program.
MAX_COMPARED_FILES = 6

RESTORES = ("weights", "resume", "part", "adapter")

# Compares a file with the model that takes it, and with the inputs that are given.
Judge = Callable[[RequiredPath, Sequence[RequiredPath]], object]


class ObservedRestores:
    def __init__(
        self, job: Job, present: Sequence[RequiredPath], seen: Observation, reporter: LaunchReporter
    ) -> None:
        self._job, self._present, self._seen = job, present, seen
        self._reporter, self._log = reporter, reporter.log
        self._program = shown(job.code.path)
        self._compared = 0

    def check(self, judge: Judge) -> list[RequiredPath]:
        """Returns the inputs that need no further check."""
        known = [_real(need) for need in self._present if need.role in RESTORES]
        for file in self._seen.files:
            if not any(is_within(file.path, path) for path in known):
                self._weights(file, judge)
        paths = {each.path for each in self._seen.files} | {each.path for each in self._seen.optimizers}
        has_failed = any(is_within(os.path.realpath(p), q) for p in self._reporter.failed for q in paths)
        # Where the weights do not fit, nor do their moments, but that is the same cause.
        for restore in () if has_failed else self._seen.optimizers:
            self._optimizer(restore)
        self._log_ending()
        self._log_unnamed_data()
        further = [need for need in self._present if need.role == "file"]
        return [need for need in further if _real(need) in paths or self._settle_settings(need, paths)]

    def _weights(self, file: SeenFile, judge: Judge) -> None:
        path, fits = shown(file.path), file.is_loaded and file.is_exact and bool(file.models)
        is_main = len(self._seen.files) == 1 and self._seen.model in file.models
        if file.is_whole_model:
            self._log.check(f"that {self._program} loads the whole model in {path}", path)
        elif fits and not (is_main and len(file.models) == 1 and os.path.exists(file.path)):
            for model, tensors in file.models.items():
                amount = count(len(tensors), "tensor")
                self._log.check(f"names and shapes of {amount} of {path} in {self._program}'s {model}", path)
        elif not os.path.exists(file.path):
            self._log.skip("restore", f"whether {path} fits", f"{self._program} fetches or writes it first")
        elif self._compared >= MAX_COMPARED_FILES:
            self._log.skip(
                "restore", f"whether {path} fits", f"the limit is {MAX_COMPARED_FILES} files", path
            )
        else:
            self._compared += 1
            need = self._need(file.path, file.place)
            if is_main:
                judge(need, self._present)
            else:
                # The command's vocabulary and flags say nothing of a teacher or of a loss network.
                judge(need._replace(role="part"), ())

    def _optimizer(self, restore: SeenOptimizer) -> None:
        path, facts = shown(restore.path), list[Fact]()
        if restore.was != restore.now:
            fact = OtherGroups(path, self._program, [restore.was], [restore.now])
            # It has caught the error and gone on, with an optimizer that starts afresh.
            coping = ScriptMayCope("own loop", self._job.trainer.name)
            facts.append(fact.given(coping, "warning") if self._seen.is_ready else fact)
        elif restore.wrong and not self._seen.misfits:
            facts.append(MomentsOutOfOrder(path, self._program, restore.wrong))
        what = f"the optimizer's groups in {path} against those of {self._program}"
        if what not in self._log.checked:
            self._log.check(what, path)
        self._reporter.report(self._job, self._need(restore.path, restore.place), facts)

    def _log_ending(self) -> None:
        seen, log, run = self._seen, self._log, dry_run_command(self._job)
        if seen.misfits and not (log.has_errors or self._compared):
            what = f"the weights that {listing(seen.misfits)} loads"
            log.skip(
                "restore", what, "they do not fit there, and come from no file that was seen", command=run
            )
        if seen.is_ready:
            if not (seen.files or seen.optimizers):
                log.check_routine(f"that {self._program} builds its {seen.model}, which starts fresh")
        elif log.has_errors or any(seen.failure and seen.failure in gap.why for gap in log.skipped):
            return
        elif seen.failure:
            what = f"{'what else' if seen.files else 'what'} {self._program} restores"
            log.skip("restore", what, f"it stopped first: {seen.failure}", command=run)
        elif not seen.files:
            why = "it was not seen to train" if seen.model else "it ended and built no model of torch's"
            log.skip("restore", f"what {self._program} restores", why, command=run)

    def _log_unnamed_data(self) -> None:
        """A command that names nothing is not passed for the weights that its code happens to load."""
        if not (self._job.needs or self._log.has_errors) and self._seen.files and self._seen.is_ready:
            run = dry_run_command(self._job)
            self._log.skip("data", "what the run trains on", "the command names no data", command=run)

    def _settle_settings(self, need: RequiredPath, seen: set[str]) -> bool:
        """For a further file of settings, which is a gap only for those of its files that were not seen."""
        named, path = named_inputs(need), shown(need.found.path)
        left = [text for text in named if os.path.realpath(self._job.path(text)) not in seen]
        if left == named:
            return False
        self._log.check_routine(f"that {path} can be read", path)
        if left:
            what = f"{listing(left)}, which {path} names"
            self._log.skip("config", what, f"{self._program} was not seen to load weights from there")
        return True

    def _need(self, path: str, place: tuple[str, int] | None) -> RequiredPath:
        named = next((need for need in self._present if _real(need) == path), None)
        word = named.word if named else self._in_settings(path) or _line_at(place, path)
        word = word or self._job.command.words[0]
        flag = named.flag if named else ""
        return RequiredPath("weights", flag, word, path, Presence("present", path), "", is_guess=True)

    def _in_settings(self, path: str) -> Word | None:
        for need in self._present:
            for text in named_inputs(need):
                if text.endswith(CHECKPOINT_SUFFIXES) and os.path.realpath(self._job.path(text)) == path:
                    content = _content(need.found.path)
                    span = SourceSpan(shown(need.found.path), content, 0, len(content))
                    return Word(text, span.narrowed(text))
        return None


def _real(need: RequiredPath) -> str:
    return os.path.realpath(need.found.path)


def _content(path: str) -> bytes:
    with Source(path).open() as stream:
        return stream.read()


def _line_at(place: tuple[str, int] | None, path: str) -> Word | None:
    if place is None or not os.path.isfile(place[0]):
        return None
    content, number = _content(place[0]), place[1]
    lines = content.splitlines(keepends=True)
    if number > len(lines):
        return None
    line = lines[number - 1]
    start = sum(map(len, lines[: number - 1])) + len(line) - len(line.lstrip())
    return Word(path, SourceSpan(shown(place[0]), content, start, start + len(line.strip())))

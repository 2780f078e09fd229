"""Will this training command find and fit what it restores? It is read, never executed."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from ckptcheck.commands.answer import answer
from ckptcheck.commands.launch.bare_loras import LoraChecks
from ckptcheck.commands.launch.fit_coverage import dry_run_command
from ckptcheck.commands.launch.inputs import InputChecks
from ckptcheck.commands.launch.paths import Presences, unlock
from ckptcheck.commands.launch.plan import LaunchPlan
from ckptcheck.commands.launch.reader import plan_command, plan_file
from ckptcheck.commands.launch.reporter import LaunchReporter
from ckptcheck.commands.launch.restores import RestoreChecks
from ckptcheck.commands.launch.score_heads import check_score_heads
from ckptcheck.commands.launch.stated_sizes import check_stated_sizes
from ckptcheck.commands.launch.typing_slips import line_endings
from ckptcheck.commands.launch.watching import is_watched, names_weights, silent_jobs
from ckptcheck.config.options import Option
from ckptcheck.files.locate import existing
from ckptcheck.jobs.common_flags import ANY_PROGRAM, STARTS_AFRESH
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.jobs.own_saves import resume_option
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Skipped
from ckptcheck.records.log import Log
from ckptcheck.records.options import DiffOptions, LaunchOptions, declared
from ckptcheck.records.scripts import Observation
from ckptcheck.records.wording import command, path_word
from ckptcheck.reports.report import Report
from ckptcheck.shell.disk import shown
from ckptcheck.shell.words import is_known, spelled


def launch(script: str | None, words: Sequence[str] = (), options: LaunchOptions | None = None) -> Report:
    """Check a script or config with its arguments or, where `script` is None, the command in `words`."""
    chosen = options or LaunchOptions()
    shared = {name: value for name, value in vars(chosen).items() if name in declared(DiffOptions)}
    fitting = DiffOptions(**shared, may_start_framework=False)
    build = _with_build(script, words, chosen)

    def check(log: Log) -> None:
        plan = plan_launch(script, words, chosen.cwd)
        if chosen.build and (script is None or script.endswith(".py")):
            plan.jobs += silent_jobs(
                plan, [os.path.relpath(script, plan.folder), *words] if script else words
            )
        _check(plan, script, fitting, build, log)

    return answer(check)


def _with_build(script: str | None, words: Sequence[str], options: LaunchOptions) -> str:
    flags = []
    for name in ("cwd", "key", "old_vocab", "world_size", "python"):
        if value := getattr(options, name):
            flags += [f"--{name.replace('_', '-')}", value]
    flags += [word for glob in options.allow for word in ("--allow", glob)]
    subject = [] if script is None else [path_word(script)]
    return command("ckptcheck", "launch", "--build", *flags, *subject, *(["--", *words] if words else []))


def plan_launch(script: str | None, words: Sequence[str], cwd: str | None) -> LaunchPlan:
    if cwd is not None and not existing(cwd).is_dir():
        raise CannotCheck(f"{cwd} is not a folder")
    folder = os.path.abspath(cwd or os.curdir)
    if script is None:
        return plan_command(words, folder, os.environ)
    if existing(script).is_dir():
        raise CannotCheck(f"{script} is a folder; name a script or a training config in it")
    plan, own = plan_file(script, words, folder, os.environ), os.path.dirname(os.path.abspath(script))
    if cwd is None and plan.lost and own != folder:
        other = plan_file(script, words, own, os.environ)
        plan = other if other.found > plan.found and other.lost <= plan.lost else plan
    return plan


def _check(plan: LaunchPlan, script: str | None, options: DiffOptions, build: str, log: Log) -> None:
    log.take(plan.skipped)
    reporter, presences = LaunchReporter(log), Presences(log)
    restores, inputs = RestoreChecks(options, reporter, build), InputChecks(reporter, plan.content_of)
    loras = LoraChecks(options, reporter, plan.content_of)
    log.add(*plan.faults.values(), *line_endings(script and shown(os.path.abspath(script)), plan.jobs))
    for need in plan.own_needs:
        presences.is_there(need, plan.folder)
    # What one command names and a later one reads is the first one's output.
    handed_on = {
        n.path for job in plan.jobs for n in job.needs if n.found.state == "maybe" and not n.is_guess
    }
    for place, job in enumerate(plan.jobs):
        log.add(*job.faults)
        earlier, unsure = plan.jobs[max(0, place - 200) : place], job.command.depends_on
        needs = [
            n for n in job.needs if not (n.is_guess and n.found.state == "absent" and n.path in handed_on)
        ]
        present = [need for need in needs if presences.is_there(need, job.folder, earlier, unsure)]
        done = loras.check(job, present)
        present = [need for need in present if need not in done]
        fit = restores.check(job, present, earlier)
        seen, settled = restores.observe(job, present)
        first_gap = len(log.skipped)
        inputs.check(job, [need for need in present if need.path not in settled], fit)
        if not (fit and fit.pairings):
            check_stated_sizes(job, present, reporter)
        check_score_heads(job, present, reporter)
        _log_what_is_left_open(job, seen or Observation(), log)
        if not options.build and is_watched(job):
            _offer_build(job, present, build, first_gap, log)
    presences.report()
    where = "the current folder" if plan.folder == os.getcwd() else shown(plan.folder)
    if log.checked or log.facts:
        log.checked.insert(0, f"paths as seen from {where}")
        log.routine.add(log.checked[0])
    elif not log.skipped:
        raise CannotCheck("it names no checkpoint, vocabulary or data, so there is nothing to check")
    if log.routine.issuperset(log.checked) and not log.has_gaps and not log.has_errors:
        run = next(filter(None, map(dry_run_command, plan.jobs)), None)
        log.skip(
            "data",
            "what the run trains on",
            "the command names no data, and nothing was compared",
            command=run,
        )


def _offer_build(job: Job, present: Sequence[RequiredPath], build: str, first_gap: int, log: Log) -> None:
    """For those of the job's gaps that watching its program would close."""
    run = dry_run_command(job)
    for place, gap in enumerate(log.skipped[first_gap:], first_gap) if run else ():
        is_restore = gap.code == "restore" and gap.command == run
        if is_restore or (gap.code == "config" and not gap.command and any(map(names_weights, present))):
            log.skipped[place] = replace(gap, command=build)


def _log_own_saves(job: Job, restores: bool, log: Log) -> None:
    asked = resume_option(job)
    if asked is None:
        if job.is_first_run or (job.trains and not (restores or job.keywords or job.unfound)):
            log.check_routine(f"that {job.label} is a first run, with nothing of its own to resume")
    elif job.own_saves == "state":
        log.check_routine(f"that {shown(job.save or '')} holds a save for {asked.flag}")
        if not job.of("resume"):
            _skip_restore(job, asked, log)
    elif job.own_saves != "exports":
        if job.is_first_run or (job.own_saves == "none" and not job.of("resume")):
            log.check_routine(f"that the run has saved nothing yet for {asked.flag} to resume")
        if asked.is_switch and not (job.is_first_run or restores) and job.trainer is ANY_PROGRAM:
            _skip_restore(job, asked, log)


def _skip_restore(job: Job, option: Option, log: Log) -> None:
    gap = Skipped(
        f"what {_asked(option)} restores", "the script picks it", "restore", True, dry_run_command(job)
    )
    if gap not in log.skipped:
        log.take([gap])


def _asked(option: Option) -> str:
    if not is_known(option.text):
        return f"{option.flag} at {option.word.spot.label}"
    return option.flag if option.is_switch else f"{option.flag} {spelled(option.text)}"


def _log_what_is_left_open(job: Job, seen: Observation, log: Log) -> None:
    """What the command asks for, beyond the paths that it needs."""
    is_seen_to_restore = bool(seen.files or seen.optimizers)
    # What these load was left open by reading the code, and the run has shown it.
    watched_calls = {use.call for use in job.uses} if seen.is_ready else set()
    restores = is_seen_to_restore or bool(job.of("weights", "resume", "part", "adapter"))
    run = dry_run_command(job)
    for option in job.keywords:
        log.check_routine(f"that {option.flag} {option.text} is a keyword, and not a path")
        if option.text.lower() not in STARTS_AFRESH and not restores:
            _skip_restore(job, option, log)
    named = [need.word.spot for need in job.needs]
    for role, option in (each for each in job.unfound if each[1].word.spot not in named):
        if option.flag in watched_calls:
            continue
        if role == "data" and not job.of("data") and not option.is_switch:
            log.skip("data", f"the data of {_asked(option)}", "it is a name, and no path", command=run)
        elif role in ("weights", "resume") and not (restores or job.is_first_run or job.of("file")):
            _skip_restore(job, option, log)
    if not is_seen_to_restore or job.of("resume"):
        _log_own_saves(job, restores, log)
    if job.trainer is not ANY_PROGRAM or job.needs:
        for word in (word for word in job.options.unread if word.spot not in named):
            log.skip("script", f"further arguments at {word.spot.label}", unlock(word.text))

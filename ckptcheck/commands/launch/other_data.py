"""The data of a command that is not encoded ids, such as raw chats or labels."""

from __future__ import annotations

from collections.abc import Sequence

from ckptcheck.commands.launch.yolo_data import check_yolo_data
from ckptcheck.frameworks import frameworks
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.records.log import Log
from ckptcheck.shell.disk import shown


def check_other_data(job: Job, need: RequiredPath, present: Sequence[RequiredPath], log: Log) -> bool:
    """Whether a check for its kind has dealt with the data at `need.found.path`."""
    for framework in frameworks():
        if plan := framework.text_plan(job, need):
            from ckptcheck.commands.chats.launching import check_launched_text

            return check_launched_text(job, need, present, plan, log)
    return check_yolo_data(shown(need.found.path), log)

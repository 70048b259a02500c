"""What `besom status` says of a sweep's Slurm jobs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from besom.common.units import counted
from besom.executors.protocol import QueueStatus
from besom.executors.slurm import job_files, waiting
from besom.executors.slurm.commands import QueueEntry, SlurmError, array_of
from besom.store.files import tail
from besom.store.lease import live_holder

_MOST_IDS_LISTED = 8  # beyond which arrays are named, and not their elements


def queue_status(sweep_dir: Path) -> QueueStatus:
    """Count a sweep's jobs, say why they wait, and pass on what its controller is having to try again."""
    holder = live_holder(sweep_dir / "journal")
    lines = []
    entries: list[QueueEntry] = []
    try:
        entries += job_files.cluster_of(sweep_dir).queue(sweep_dir / job_files.FOLDER).values()
    except SlurmError as error:
        lines.append(f"Slurm's queue cannot be read from here ({error})")
    lines += waiting_lines(entries, has_controller=holder is not None)
    if holder:
        for file in job_files.retry_files(sweep_dir, holder.epoch):
            with suppress(OSError):
                if not file.is_symlink() and file.is_file():  # the folder may be someone else's
                    lines.append(tail(file, lines=1))
    return QueueStatus(states=Counter(entry.state for entry in entries), lines=lines)


def waiting_lines(entries: Iterable[QueueEntry], has_controller: bool) -> list[str]:
    """Return a line for each reason for which jobs wait, with what the user can do about it."""
    groups: dict[tuple[bool, str], list[QueueEntry]] = {}
    for entry in entries:
        if entry.is_pending:
            groups.setdefault((job_files.is_controller(entry.submission), entry.reason), []).append(entry)
    lines = []
    for (is_controller, reason), group in groups.items():
        first = group[0]
        subject = "the controller's job" if is_controller else counted(len(group), "job")
        explanation = "not yet considered" if reason in ("", "None") else reason
        remedy = ""
        if waiting.is_held_on_purpose(first) or (is_controller and waiting.needs_release(first)):
            ids = dict.fromkeys(entry.id if len(group) <= _MOST_IDS_LISTED else array_of(entry.id) for entry in group)
            remedy = f"; `scontrol release {','.join(ids)}` lets {'it' if len(group) == 1 else 'them'} start"
        elif not has_controller and (waiting.needs_release(first) or waiting.needs_replacement(first)):
            remedy = "; repeat `besom run` to start it again"
        lines.append(f"Waiting in Slurm's queue: {subject} ({explanation}){remedy}")
    return lines

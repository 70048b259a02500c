"""What the reason for which a job waits calls for. The reasons are listed in Slurm's src/common/job_state_reason.c."""

from __future__ import annotations

import re
from collections.abc import Iterable

from besom.common.errors import InputError
from besom.executors.slurm.commands import QueueEntry, SlurmError
from besom.executors.slurm.sbatch import JobRequest

_ORDINARY = re.compile(r"|None|Priority|Resources|Dependency|BeginTime|JobArrayTaskLimit|Prolog|Cleaning|SchedDefer")
# Slurm has held the job after a node failed to start it. Its owner may release it.
_RELEASABLE = re.compile(r"(launch|user env retrieval) failed requeued held")
# Slurm has held the job, and only an administrator may release it. A new job may do better.
_REPLACEABLE = re.compile(r"BadConstraints|JobHoldMaxRequeue|launch failure limit exceeded.*|ReservationDeleted")
_HELD_ON_PURPOSE = re.compile(r"JobHeld(User|Admin)|job requeued in held state")
# Of a list of partitions, these speak only of the one that was tried last.
_PARTITION_LIMIT = re.compile(r"Partition(NodeLimit|TimeLimit|Config)|Invalid(Account|QOS)")
_POLICY = re.compile(r"\w*NotAllowed|DependencyNeverSatisfied|(Assoc|QOS)(Max\w*Per(Job|Node)\w*|Min\w+)")
# Limits on what a user has running, of which a controller's job takes a share.
_SHARED_LIMIT = re.compile(
    r"\w*((Max|Grp)Jobs|Max(Cpu|Node|Memory|Billing)Per(User|Account)|Grp(Cpu|Node|Mem)Limit)\w*"
)
_BUSY_NODES = re.compile(r"Resources|Priority|ReqNodeNotAvail.*|Nodes required for job .*|Partition(NodeLimit|Config)")


def is_ordinary(reason: str) -> bool:
    """Return whether a reason only says that the job's turn has not come."""
    return bool(_ORDINARY.fullmatch(reason))


def needs_release(entry: QueueEntry) -> bool:
    """Return whether a job is held through no one's wish, and may be released."""
    return entry.is_pending and bool(_RELEASABLE.fullmatch(entry.reason))


def needs_replacement(entry: QueueEntry) -> bool:
    """Return whether a job is held through no one's wish, and cannot be released."""
    return entry.is_pending and bool(_REPLACEABLE.fullmatch(entry.reason))


def is_held_on_purpose(entry: QueueEntry) -> bool:
    """Return whether someone has held a job."""
    return entry.is_pending and bool(_HELD_ON_PURPOSE.fullmatch(entry.reason))


def may_never_start(entry: QueueEntry) -> bool:
    """Return whether a job waits for a reason that `never_starts` should look into."""
    return entry.is_pending and bool(_PARTITION_LIMIT.fullmatch(entry.reason) or _POLICY.fullmatch(entry.reason))


def never_starts(entry: QueueEntry, request: JobRequest) -> bool:
    """Return whether a job is known to wait for ever, whichever nodes come back. It may ask Slurm."""
    if not may_never_start(entry):
        return False
    if _POLICY.fullmatch(entry.reason) and len(entry.partitions) == 1:
        return True
    try:
        limits = request.cluster.partition_limits()
    except SlurmError:
        return False
    if not any(name not in limits or request.fits(limits[name]) for name in entry.partitions):
        return True
    return request.find_mistake(entry.submission) is not None


def never_starts_error(entry: QueueEntry) -> InputError:
    """Return the error for a job that `never_starts`."""
    remedy = "Correct [slurm] or [resources], and repeat the command"
    return InputError(f"Slurm will never start the jobs ({entry.reason}). {remedy}", "slurm")


def waits_for_controller(trial_jobs: Iterable[QueueEntry], request: JobRequest, node: str) -> bool:
    """Return whether pending jobs may need what their controller's job holds. It may ask Slurm.

    Args:
        trial_jobs: The trials' jobs.
        request: What they ask for.
        node: Where the controller runs.
    """
    by_reason = {entry.reason: entry for entry in trial_jobs}
    if any(map(_SHARED_LIMIT.fullmatch, by_reason)):
        return True
    blocked = next((entry for reason, entry in by_reason.items() if _BUSY_NODES.fullmatch(reason)), None)
    return blocked is not None and request.needs_node(blocked.submission, node)

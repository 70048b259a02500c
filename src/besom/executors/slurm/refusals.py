"""Telling from sbatch's message whether a refusal is the user's mistake. Any that is not known to be one may pass.

The messages are those of Slurm's src/common/slurm_errno.c, and of sbatch's own parser of options.
"""

from __future__ import annotations

import re
from enum import Enum, auto

from besom.common.errors import InputError
from besom.executors.slurm.commands import SlurmError


class Cause(Enum):
    """Why sbatch has refused a job."""

    MISTAKE = auto()  # it names what does not exist, or what is not the user's to use
    TOO_LARGE = auto()  # no node or limit fits it, which is a mistake unless the cluster has changed
    TOO_MANY = auto()  # Slurm might take fewer jobs now
    OTHER = auto()  # such as an outage. The job may even have been taken


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# What sbatch prints before it tries again. It says nothing of how the last try ended.
_RETRY_NOTICE = _any_of(r"[^;]*\bretrying\b[^;]*")
_UNANSWERED = _any_of(
    r"timed out|zero bytes were transmitted|unable to contact slurm controller",
    r"communication \w+ failure|message (send|receive) failure|connection (reset|refused)|unexpected message received",
)
_UNKNOWN_CLUSTER = _any_of(r"no cluster '[^']*' known by database")  # which the database has answered, so it is up
_TOO_MANY = _any_of(
    r"MaxSubmit|SubmitJob|GrpSubmit|MaxJobCount",
    r"job queue full|unable to create job record|resource temporarily unavailable",
    r"invalid job array specification",
)
_MISTAKE = _any_of(
    # sbatch's own.
    r"unrecognized option|option \S+ (is ambiguous|requires an argument|doesn't allow an argument)",
    r"invalid (--[\w-]+|numeric value|directive|argument to|time limit spec|[\w -]{1,30} (argument|specification))",
    r"mutually exclusive",
    # Names.
    r"invalid (partition|account|qos|wckey|license|node name|mcs_label|generic resource|trackable resource|gres)",
    r"no partition specified|requested reservation is invalid|invalid time specified",
    # Permissions.
    r"access/permission denied|group not permitted|access denied to requested reservation",
    r"burst buffer (permission denied|request invalid)",
    # Requests that contradict themselves or the site's set-up.
    r"duplicate generic resource|gres option unsupported|task (count|distribution) specification invalid",
    r"--batch option is invalid|circular job dependency|multiple partition job request not supported",
    r"pathname of a file, directory or other parameter too long|operation not supported on this system",
)
_TOO_LARGE = _any_of(
    r"requested (node|topology) configuration is not available|requested nodes not in this partition",
    r"more processors requested than permitted|(node|cpu) count specification invalid",
    r"memory required by task is not available|can not be satisfied|invalid (preferred )?feature specification",
    r"requested time limit is invalid|burst buffer resource limit exceeded|job dependency problem",
    r"\b(Assoc|QOS)(Max|Min|Grp)\w+|\bMax\w+Per(Account|User)",
)
_UNEXPLAINED_POLICY = _any_of(r"violates accounting/QOS policy")  # which is most often a limit on submitted jobs
_INVALID_FEATURE = _any_of(r"invalid (preferred )?feature")  # features come and go with their nodes


def cause_of(message: str) -> Cause:
    """Return why sbatch has refused a job, from what it printed."""
    message = _RETRY_NOTICE.sub("", message)
    if _UNANSWERED.search(message):
        return Cause.OTHER
    if _UNKNOWN_CLUSTER.search(message):
        return Cause.MISTAKE
    if _TOO_MANY.search(message):
        return Cause.TOO_MANY
    if _MISTAKE.search(message) and not _INVALID_FEATURE.search(message):
        return Cause.MISTAKE
    if _TOO_LARGE.search(message):
        return Cause.TOO_LARGE
    return Cause.TOO_MANY if _UNEXPLAINED_POLICY.search(message) else Cause.OTHER


class SubmitError(SlurmError):
    """sbatch has refused a job, or has given no answer.

    Attributes:
        cause: Why.
    """

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.cause = cause_of(message)

    def is_final(self, was_accepted_before: bool) -> bool:
        """Return whether it is the user's mistake, given whether Slurm has taken the same request before."""
        return self.cause is Cause.MISTAKE or (self.cause is Cause.TOO_LARGE and not was_accepted_before)

    def as_input_error(self) -> InputError:
        """Return the error that tells the user of the mistake."""
        if unknown := _UNKNOWN_CLUSTER.search(str(self)):
            remedy = "Name one that `sacctmgr list clusters` shows, here or in SLURM_CLUSTERS"
            return InputError(f"Slurm refuses the job: {unknown[0]}. {remedy}", "slurm.clusters")
        return InputError(f"Slurm refuses the job: {self}. Correct [slurm] or [resources]", "slurm")

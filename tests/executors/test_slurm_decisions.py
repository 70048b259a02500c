"""What besom makes of Slurm's messages, which needs no cluster."""

from pathlib import Path

import pytest

from besom.executors.slurm import backoff, own_job, waiting
from besom.executors.slurm.commands import QueueEntry, SlurmError
from besom.executors.slurm.refusals import Cause, SubmitError
from besom.executors.slurm.status import waiting_lines

POLICY = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
REFUSALS = {
    Cause.MISTAKE: [
        "Invalid partition name specified",
        "Invalid account or account/partition combination specified",
        "Invalid qos specification",
        "User's group not permitted to use this partition",
        "Invalid generic resource (gres) specification",
        "Requested reservation is invalid",
        "Invalid --mem specification",
        'Invalid numeric value "x" for --nice.',
        "unrecognized option '--no-such-option=1'",
    ],
    Cause.TOO_LARGE: [
        "Requested node configuration is not available",
        "Invalid feature specification",
        "Requested time limit is invalid (missing or exceeds some limit)",
        f"QOSMaxWallDurationPerJobLimit; {POLICY}",
        f"QOSMaxGRESPerUser; {POLICY}",
    ],
    Cause.TOO_MANY: [
        f"AssocMaxSubmitJobLimit; {POLICY}",
        POLICY,
        "MaxJobCount limit reached",
        "Invalid job array specification",
    ],
    Cause.OTHER: [
        "Slurm backup controller in standby mode",
        "Required partition not available (inactive or drain)",
        "Requested partition configuration not available now",
        "Required node not available (down, drained or reserved)",
        "Socket timed out on send/recv operation",
        "Unable to contact slurm controller (connect failure)",
        "Zero Bytes were transmitted or received",
        "Invalid authentication credential",
        "Invalid user id",
        "I/O error writing script/environment to file",
        "Rate limit exceeded, please retry later",
        "System submissions disabled",
        "Unspecified error",
    ],
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_only_a_known_mistake_is_final(cause):
    for message in REFUSALS[cause]:
        error = SubmitError(f"Batch job submission failed: {message}")
        assert error.cause is cause, message
        assert error.is_final(was_accepted_before=True) == (cause is Cause.MISTAKE)
        assert error.is_final(was_accepted_before=False) == (cause in (Cause.MISTAKE, Cause.TOO_LARGE))


def test_delays_double_up_to_a_bound_and_the_failure_is_on_show_meanwhile(tmp_path, monkeypatch):
    monkeypatch.setattr(backoff.time, "monotonic", lambda: 0.0)
    notes, delays, file = [], [], tmp_path / "retry"
    retries = backoff.Backoff(10, notes.append, file)
    for _ in range(6):
        retries.fail("down")
        delays.append(retries.seconds_left)
    assert (delays, notes) == ([10, 20, 40, 80, 160, 160], ["down"])
    assert file.read_text().endswith(": down")
    retries.reset()
    assert (retries.seconds_left, file.exists()) == (0, False)


@pytest.mark.parametrize(
    ("reason", "releases", "replaces", "remedy"),
    [
        ("launch failed requeued held", True, False, "; repeat `besom run` to start it again"),
        ("JobHoldMaxRequeue", False, True, "; repeat `besom run` to start it again"),
        ("JobHeldUser", False, False, "; `scontrol release 7` lets it start"),
        ("Priority", False, False, ""),
    ],
)
def test_only_a_job_that_a_fault_has_held_is_repaired(reason, releases, replaces, remedy):
    entry = QueueEntry("7", "PENDING", reason, Path("0"))
    assert (waiting.needs_release(entry), waiting.needs_replacement(entry)) == (releases, replaces)
    assert waiting_lines([entry], has_controller=False) == [f"Waiting in Slurm's queue: 1 job ({reason}){remedy}"]


@pytest.mark.parametrize(
    ("reason", "yields"),
    [("QOSMaxJobsPerUserLimit", True), ("AssocMaxJobsLimit", True), ("QOSMaxGRESPerUser", False), ("BeginTime", False)],
)
def test_a_controller_gives_way_only_at_a_limit_that_it_counts_against(reason, yields):
    assert waiting.waits_for_controller([QueueEntry("7", "PENDING", reason, Path())], None, "n1") == yields


@pytest.mark.parametrize(
    ("answers", "requeues"),
    [
        ([SlurmError("Socket timed out"), "RUNNING|N/A|None", SlurmError("standby mode"), "RUNNING|N/A|None", ""], 2),
        (["COMPLETING|2026-01-01T00:00:00|None", ""], 1),
        (["COMPLETING|N/A|TimeLimit", ""], 1),
        (["COMPLETING|N/A|None"], 0),
        (["RUNNING|N/A|None", SlurmError("Requested operation is presently disabled")], 1),
    ],
    ids=["outage", "preempted", "timed out", "cancelled", "forbidden"],
)
def test_a_job_requeues_itself_through_an_outage_unless_it_was_cancelled(monkeypatch, answers, requeues):
    answers, calls = list(answers), []

    def call(*command):
        calls.append(command[0])
        if isinstance(answer := answers.pop(0), SlurmError):
            raise answer
        return answer

    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setattr(own_job, "call", call)
    monkeypatch.setattr(own_job, "_FIRST_RETRY_SECONDS", 0)
    own_job.requeue()
    assert (calls.count("scontrol"), answers) == (requeues, [])

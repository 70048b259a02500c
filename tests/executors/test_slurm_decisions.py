"""What besom makes of Slurm's messages, which needs no cluster."""

import subprocess
from pathlib import Path

import pytest

from besom.executors.slurm import backoff, last_job, own_job, waiting
from besom.executors.slurm.commands import QueueEntry, SlurmError
from besom.executors.slurm.refusals import Cause, SubmitError
from besom.executors.slurm.sbatch import JobRequest
from besom.executors.slurm.status import waiting_lines

POLICY = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
RETRYING = "Slurm temporarily unable to accept job, sleeping and retrying"
UNREACHED = "'x' can't be reached now, or it is an invalid entry for --cluster."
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


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (f"{RETRYING}; Batch job submission failed: Socket timed out on send/recv operation", Cause.OTHER),
        (f"{RETRYING}; Batch job submission failed: Unspecified error", Cause.OTHER),
        (RETRYING, Cause.OTHER),
        ("Mind MaxSubmitJobs; Batch job submission failed: Socket timed out on send/recv operation", Cause.OTHER),
        (f"{RETRYING}; Batch job submission failed: Resource temporarily unavailable", Cause.TOO_MANY),
        ("Slurm job queue full, sleeping and retrying; Unable to create job record, try again", Cause.TOO_MANY),
        (f"{RETRYING}; Batch job submission failed: Invalid qos specification", Cause.MISTAKE),
        ("unrecognized option '--timeout=1'", Cause.MISTAKE),
        (f"No cluster 'x' known by database.; {UNREACHED}", Cause.MISTAKE),
        (f"Problem talking to database; {UNREACHED}", Cause.OTHER),
    ],
)
def test_the_final_error_decides(message, cause):
    assert SubmitError(message).cause is cause


@pytest.mark.parametrize(
    ("setup", "printed"),
    [
        (["set -euo pipefail", "A=$NOT_SET_ANYWHERE", "echo late"], ["line 1"]),
        (["false || exit 1"], ["line 0"]),
        (["true", "exit 0"], ["line 1"]),
        (["set -e", "false"], ["line 1"]),
        (["set -eu", "(exit 0)", "A=$(echo 1)"], ["srun"]),
        (["set -e", "trap 'echo own $?' EXIT", "exit 3"], ["line 2", "own 3"]),
        (["trap 'echo own $?' EXIT; false"], ["line 0", "own 1"]),
        (["set -e", "trap 'echo own $?' EXIT", "true"], ["srun", "own 7"]),
    ],
)
def test_a_setup_line_that_fails_or_ends_the_shell_is_reported_once(tmp_path, setup, printed):
    stand_ins = 'srun() { echo srun; return 7; }\nagent() { echo "line $5"; }\n'
    script = JobRequest({}, "agent", setup).script(tmp_path, "module", {})
    done = subprocess.run(["bash"], input=stand_ins + script, capture_output=True, text=True, check=False)
    assert done.stdout.splitlines() == printed


@pytest.mark.parametrize("ending_meanwhile", [0, 1])
def test_a_job_that_cannot_read_the_queue_writes_the_results(tmp_path, monkeypatch, ending_meanwhile):
    submission, writes = tmp_path / "slurm/run/000/0", []
    submission.mkdir(parents=True)

    def write(sweep_dir):
        writes.append(sweep_dir)
        if ending_meanwhile:
            (submission / "7_1.done").touch()

    monkeypatch.setattr(last_job, "_read_queue", lambda _: None)
    monkeypatch.setattr(last_job, "_write_results", write)
    assert not last_job.wrap_up(submission)
    assert writes == [tmp_path] * (1 + ending_meanwhile)


@pytest.mark.parametrize(("elements", "ids"), [(2, "7_0,7_1,9"), (50, "7,9")])
def test_the_advice_releases_every_held_job(elements, ids):
    held = [QueueEntry(id, "PENDING", "JobHeldUser", Path("0")) for id in [*(f"7_{n}" for n in range(elements)), "9"]]
    (line,) = waiting_lines(held, has_controller=True)
    assert line.endswith(f"`scontrol release {ids}` lets them start")

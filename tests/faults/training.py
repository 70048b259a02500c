"""The program that the campaign sweeps. It keeps its own account of what it trained, outside the sweep's folder."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import besom

PLAN = json.loads(Path("plan.json").read_text()) if os.path.exists("plan.json") else {}


def gain(x, step):
    return (x - 0.3) ** 2 / 4 + (1 if step == 1 else -(0.5 ** (step - 1)))


def testify(kind, **facts):
    with open("witness", "a") as witness:
        witness.write(json.dumps({"kind": kind, "pid": os.getpid(), **facts}) + "\n")


def die_at_operation(number, concerns):
    """SIGKILL before the file operation of that number, counted over all processes, among those it `concerns`."""

    def hook(event, arguments):
        if concerns(event, arguments):
            counter = os.open("operations", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
            os.write(counter, b".")
            count = os.lseek(counter, 0, os.SEEK_CUR)
            os.close(counter)
            if count == number:
                testify("crashed")
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def flood(megabytes, line_bytes):
    block = (b"x" * (line_bytes - 1) + b"\n") * (2**20 // line_bytes) if line_bytes else b"x" * 2**20
    for _ in range(megabytes):
        sys.stdout.buffer.write(block)
    sys.stdout.flush()
    testify("flooded", supervisor=os.getppid())
    while not os.path.exists("measured"):
        time.sleep(0.01)


def restore(checkpoint):
    if checkpoint is None:
        return 0, 0.0
    return int((checkpoint / "step").read_text()), float((checkpoint / "loss").read_text())


def train(config):
    trial = besom.trial()
    who = {"trial": trial.id, "folder": os.environ["BESOM_SWEEP_DIR"]}

    def save(folder):
        (folder / "step").write_text(str(step))
        (folder / "loss").write_text(repr(loss))

    with open(f"{trial.id}.{'copy' if who['folder'].endswith('copy') else 'lock'}", "w") as lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            testify("overlapped", **who)
        if PLAN["leaks"]:
            subprocess.Popen(["sleep", "600"], start_new_session=True)
        if PLAN.get("flood") and not os.path.exists("flooding"):
            Path("flooding").touch()
            flood(*PLAN["flood"])
        done, loss = restore(trial.checkpoint)
        for step in range(done + 1, PLAN["steps"] + 1):
            time.sleep(PLAN["step_seconds"])
            loss += gain(config["x"], step)
            testify("trained", step=step, loss=loss, **who)
            besom.report(step=step, loss=loss, save=save if PLAN["saves"] else None)


if skew := PLAN.get("skew"):
    time.time = lambda true_time=time.time: true_time() + skew
if PLAN.get("crash_in_save"):
    die_at_operation(PLAN["crash_in_save"], lambda event, arguments: "/checkpoints" in str(arguments[:1]))
if __name__ == "__main__":
    train(besom.trial().params)

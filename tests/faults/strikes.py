"""The faults. Each starts a case's sweep and strikes it, and returns whether the blow landed before the sweep ended."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from itertools import count

import psutil

from besom.store import journal
from besom.store.lease import STALE_SECONDS
from faults import training
from faults.cases import WORKERS, expect, wait_until

DAY = 86_400
MOST_MEGABYTES = 300  # of a controller or supervisor


def _after_a_crash(case, run):
    """One crash in three takes the whole machine with it."""
    wait_until(lambda: run.is_over() or case.testimony("crashed"), "the run neither crashes nor ends")
    if case.testimony("crashed") and case.random.random() < 1 / 3:
        case.cut_power()
    return bool(case.testimony("crashed"))


def journal_write(case, number):
    """The controller dies before that write, within it or right after it."""
    share, writes = case.random.choice([0, case.random.random(), 1]), count(1)

    def write(descriptor, data, real=journal.write_all):
        if next(writes) == number:
            real(descriptor, data[: int(len(data) * share)])
            training.testify("crashed")
            os.kill(os.getpid(), signal.SIGKILL)
        real(descriptor, data)

    return _after_a_crash(case, case.start(lambda: setattr(journal, "write_all", write)))


def checkpoint_save(case, number):
    """A trial dies before that file operation of saving or restoring."""
    case.plan |= {"saves": True, "crash_in_save": number}
    case.casualties += 1
    return _after_a_crash(case, case.start())


def checkpoint_removal(case, number):
    """The controller dies before that file operation of removing a checkpoint that is no longer needed."""

    def concerns(event, arguments):
        return event in ("shutil.rmtree", "os.rmdir") or (event == "os.remove" and arguments[0] in ("step", "loss"))

    case.plan["saves"] = True
    return _after_a_crash(case, case.start(lambda: training.die_at_operation(number, concerns)))


def kill_controller(case):
    landed = case.random_moment(run := case.start(), earliest=0)
    run.signal(signal.SIGKILL)
    return landed


def kill_everything(case):
    landed = case.random_moment(case.start(), earliest=0)
    case.cut_power()
    return landed


def power_cut(case):
    """Every process dies, and what the journal had not synced is gone, or turns into zero bytes."""

    def fsync(descriptor, real=os.fsync):
        real(descriptor)
        training.testify("synced", inode=os.fstat(descriptor).st_ino, size=os.fstat(descriptor).st_size)

    landed = case.random_moment(case.start(lambda: setattr(os, "fsync", fsync)), earliest=3)
    case.cut_power()
    synced = {entry["inode"]: entry["size"] for entry in case.testimony("synced")}
    for segment in case.folder.glob("journal/*.events"):
        size = segment.stat().st_size
        os.truncate(segment, kept := min(synced.get(segment.stat().st_ino, 0), size))
        os.truncate(segment, case.random.choice([kept, size]))
    return landed


def _kill_a_descendant(case, generations):
    if not case.random_moment(run := case.start()):
        return False
    case.signal_all(signal.SIGSTOP)
    family = [psutil.Process(run.pid)] if not run.is_over() else []
    for _ in range(generations):
        family = [child for parent in family for child in parent.children() if child.name() != "sleep"]
    if family := [process for process in family if process.status() != psutil.STATUS_ZOMBIE]:
        case.random.choice(family).kill()
    case.signal_all(signal.SIGCONT)
    return bool(family)


def kill_fork_server(case):
    return _kill_a_descendant(case, 1)


def kill_supervisor(case):
    case.casualties += 1
    return _kill_a_descendant(case, 2)


def kill_trial(case):
    case.casualties += 1
    return _kill_a_descendant(case, 3)


def _outage(case, begin, end):
    """It lasts a moment, or until the run has given up."""
    landed = case.random_moment(run := case.start())
    case.casualties += 2 * WORKERS
    begin()
    try:
        if case.random.random() < 0.25:
            run.wait()
        else:
            time.sleep(case.random.uniform(0, 0.3))
        case.look()
    finally:
        end()
    return landed


def _mount(*arguments):
    subprocess.run(["mount", *arguments], check=True)


def _unmount(folder):
    subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def small_disk(folder):
    _mount("-t", "tmpfs", "-o", "size=24m", "tmpfs", folder)
    try:
        yield
    finally:
        _unmount(folder)


def full_disk(case):
    ballast = case.disk / "ballast"

    def fill():
        with suppress(OSError), ballast.open("ab", buffering=0) as file:
            while file.write(bytes(2**20)):
                pass

    case.stack.enter_context(small_disk(case.disk))
    return _outage(case, fill, ballast.unlink)


def read_only_disk(case):
    def make_read_only():
        case.signal_all(signal.SIGSTOP)  # mount binds first, and cannot go on if a file is then opened for writing
        _mount("--bind", "-o", "ro", case.disk, case.disk)
        case.signal_all(signal.SIGCONT)

    return _outage(case, make_read_only, lambda: _unmount(case.disk))


def read_only_folder(case):
    def chmod(mode):
        subprocess.run(["chmod", "-R", mode, case.folder], stderr=subprocess.DEVNULL)  # files come and go

    return _outage(case, lambda: chmod("a-w"), lambda: chmod("u+w"))


def _tamper_with_reports(case, addition, closed):
    """Append to the report files of running attempts, or of closed ones. Half the time the next run must read them."""
    case.random_moment(run := case.start(), earliest=3)
    case.signal_all(signal.SIGSTOP)
    landed = False
    for file in case.folder.glob("attempts/*/*.jsonl"):
        lines = file.read_bytes().split(b"\n")
        reports = [line for line in lines if b'"type":"report"' in line]
        if reports and any(b'"type":"outcome"' in line for line in lines) == closed:
            landed = True
            with file.open("ab") as stream:
                stream.write(addition(reports[-1]))
    if case.random.random() < 0.5:
        run.signal(signal.SIGKILL)
    case.signal_all(signal.SIGCONT)
    return landed


def torn_report(case):
    return _tamper_with_reports(case, lambda line: line[: case.random.randrange(1, len(line))], closed=False)


def doubled_report(case):
    return _tamper_with_reports(case, lambda line: b"\n%b\n" % line, closed=False)


def late_report(case):
    return _tamper_with_reports(case, lambda line: b"\n%b\n" % line.replace(b'"loss":', b'"loss":-'), closed=True)


def two_runs(case):
    """The second starts with the first, or at a random moment."""
    first = case.start()
    landed = case.random.random() < 0.5 or case.random_moment(first)
    codes = sorted([case.start().wait(), first.wait()])
    expect(codes in ([0, 0], [0, 2]), f"two runs exit with {codes}")
    return landed


def frozen_controller(case):
    """It wakes while its successor runs, or afterwards."""
    landed = case.random_moment(frozen := case.start())
    frozen.signal(signal.SIGSTOP)
    wait_until(lambda: frozen.is_over() or psutil.Process(frozen.pid).status() == "stopped", "it does not freeze")
    for lease in case.folder.glob("journal/*.lease"):  # instead of waiting for it to go stale
        os.utime(lease, (time.time() - 2 * STALE_SECONDS,) * 2)
    successor = case.start()
    wait_until(
        lambda: len(list(case.folder.glob("journal/*.events"))) > 1 or successor.is_over(), "no successor takes over"
    )
    if case.random.random() < 0.25:
        successor.wait()
    time.sleep(case.random.uniform(0, 0.1))
    frozen.signal(signal.SIGCONT)
    expect(successor.wait() == 0, f"the successor exits with {successor.code}")
    return landed


def skewed_clocks(case):
    """The trials, the controller, a rival and the file system each have their own time, and the controller's jumps."""

    def set_clock():
        skews, true_time = [case.random.uniform(-DAY, DAY) for _ in range(2)], time.time
        time.time = lambda: true_time() + skews[os.path.exists("jumped")]

    case.plan["skew"] = case.random.uniform(-DAY, DAY)
    landed = case.random_moment(first := case.start(set_clock))
    (case.root / "jumped").touch()
    first.signal(signal.SIGSTOP)
    wait_until(lambda: first.is_over() or psutil.Process(first.pid).status() == "stopped", "it does not freeze")
    if list(case.folder.glob("journal/*.lease")):
        expect(case.start(set_clock).wait() == 2, "a rival whose clock differs took a lease that was fresh")
    first.signal(case.random.choice([signal.SIGCONT, signal.SIGKILL]))
    return landed


def moved_folder(case):
    landed = case.random_moment(case.start())
    case.casualties += 2 * WORKERS
    old, case.folder = case.folder, case.folder.rename(case.disk / "moved")
    case.runs[0].wait()
    expect(not old.exists(), "the folder came back in its old place")
    return landed


def copied_folder(case):
    """File by file, while the sweep runs. The original ends undisturbed, and the copy is then run to its end too."""
    landed = case.random_moment(run := case.start())
    case.look()
    subprocess.run(["cp", "-a", case.folder, case.disk / "copy"], stderr=subprocess.DEVNULL)  # files come and go
    if case.random.random() < 0.5:
        run.wait()
    case.plan["abandoned"], case.folder = str(case.folder), case.disk / "copy"
    case.start()
    expect(run.wait() == 0, f"the original exits with {run.code}")
    return landed


def flood(case, megabytes):
    """A trial prints short lines, or one endless line."""
    case.target = case.random.choice(["function", "command"])
    case.plan["flood"] = [megabytes, case.random.choice([0, 64])]
    run = case.start()
    wait_until(lambda: case.testimony("flooded") or run.is_over(), "the flood does not end", seconds=600)
    for pid in (run.pid, *(entry["supervisor"] for entry in case.testimony("flooded"))):
        used = psutil.Process(pid).memory_info().rss / 2**20
        expect(used < MOST_MEGABYTES, f"a process that watches the flood uses {used:.0f} MB")
    (case.root / "measured").touch()
    run.wait()
    logged = max(log.stat().st_size for log in case.folder.glob("trials/*/*/*.log"))
    expect(logged >= megabytes * 2**20, f"only {logged} bytes are in the log")
    return True


def can_mount():
    return os.geteuid() == 0 and all(map(shutil.which, ("unshare", "setpriv")))

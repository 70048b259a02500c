"""Faults that strike while a command steers a sweep, cleans it or reruns its winner."""

import besom
from faults import training
from faults.cases import WORKERS, expect, wait_until


def _request(case, arguments_for, operations=6):
    """Send a request to a controller that dies at one of its file operations in the inbox, or just after it.

    Returns whether the command said that its request was taken.
    """

    def concerns(event, arguments):
        is_request = "/inbox/" in str(arguments[:1]) and (case.root / "sent").exists()
        return is_request and event in ("open", "os.remove", "os.rename", "os.link")

    case.plan["step_seconds"] = max(case.plan["step_seconds"], 0.02)
    number = case.random.randint(1, operations)
    run = case.start(lambda: training.die_at_operation(number, concerns))
    case.random_moment(run, latest=4)
    (case.root / "sent").touch()
    sender = case.start(arguments=arguments_for())
    wait_until(lambda: sender.is_over() or run.is_over(), "neither the request nor the run ends")
    return sender.wait() == 0


def killed_add(case):
    is_taken = _request(case, lambda: ["add", case.folder, "x=0.125"])
    expect(is_taken, "the addition is refused")
    case.added = 2 if case.sweep == "grid" else 1  # one configuration, with the sweep's reps
    return bool(case.testimony("crashed"))


def killed_cancel(case):
    def arguments():
        case.cancelled = case.testimony("trained")[-1]["trial"]
        return ["cancel", case.folder, case.cancelled]

    if not _request(case, arguments):  # the trial had ended
        case.cancelled = None
    return bool(case.testimony("crashed"))


def killed_update(case):
    def arguments():
        file = case.root / "sweep.toml"
        file.write_text(f"tags = ['edited']\n{file.read_text()}")
        return ["run", "sweep.toml", "--update", "--workers=1", f"--dir={case.folder}"]

    case.plan["step_seconds"] = 0.15  # an update is checked first, and the sweep must outlast that
    _request(case, arguments, operations=3)
    return bool(case.testimony("crashed"))


def killed_clean(case):
    """It dies while it deletes, beside the running sweep or after it. The next one must finish its work."""

    def concerns(event, arguments):
        return event in ("os.rename", "os.remove", "os.rmdir")

    case.plan |= {"saves": True, "cleaned": True}
    case.random_moment(run := case.start(), earliest=8)
    if case.random.random() < 0.5:
        run.wait()
    number = case.random.randint(1, 6)
    case.start(lambda: training.die_at_operation(number, concerns), arguments=["clean", case.folder, "--yes"]).wait()
    run.wait()
    expect(case.start(arguments=["clean", case.folder, "--yes"]).wait() == 0, "the second cleaning fails")
    expect(not list(case.folder.glob(".cleaning/*")), "what the first cleaning moved aside is left")
    expect((besom.load(case.folder).best.checkpoint / "loss").exists(), "the winner's checkpoint is gone")
    return bool(case.testimony("crashed"))


def killed_rerun(case):
    """Every process dies while the winner trains again. The same command must then finish that."""
    case.start().wait()
    folder = case.disk / "rerun"
    case.plan["abandoned"] = str(folder)
    winner = besom.load(case.folder).best
    before = len(case.testimony("trained"))
    arguments = ["rerun", "sweep.toml", f"--trial={case.folder}", f"--dir={folder}", f"--workers={WORKERS}"]
    rerun = case.start(arguments=arguments)
    wait_until(lambda: len(case.testimony("trained")) > before or rerun.is_over(), "the rerun stalls")
    landed = not rerun.is_over()
    case.cut_power()
    expect(case.start(arguments=arguments).wait() == 0, "the repeated rerun fails")
    expect(besom.load(folder).best.score == winner.score, "the rerun has another score than the winner")
    return landed

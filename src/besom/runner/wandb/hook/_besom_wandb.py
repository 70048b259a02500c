"""Wraps the wandb client once the script imports it, so that besom sees what is logged and can stop the script."""

from __future__ import annotations

import functools
import os
import sys
from _thread import RLock
from collections.abc import Callable, Mapping
from typing import Any

RELAY_VARIABLE = "BESOM_RELAY"
_MAX_TEXT_LENGTH = 1000
_MAX_DEPTH = 20
_UNSCORED_MARK = "-apart-"  # in the id of a run that is not the trial's


class Stop(SystemExit):
    """Ends a script that besom has stopped, as sys.exit() would."""


class Relay:
    """Hands messages to a process of besom's own Python, which is started for the first."""

    def __init__(self) -> None:
        self._process: Any = None
        self._owner_pid = 0
        self._lock = RLock()

    def __call__(self, message: dict[str, Any]) -> bool:
        import json

        if self._owner_pid != os.getpid():  # a fork must not read its parent's answers
            self._owner_pid = os.getpid()
            self._process = None
            self._lock = RLock()
        with self._lock:
            process = self._process or self._start()
            self._process = None  # so that it is dropped if an answer is left unread
            process.stdin.write(json.dumps(message).encode() + b"\n")
            process.stdin.flush()
            answer = process.stdout.readline()
            if not answer:
                raise RuntimeError("besom could not record what was logged; the reason is above")
            self._process = process
        return bool(answer == b"stop\n")

    def _start(self) -> Any:
        import json
        import subprocess

        python, path = json.loads(os.environ[RELAY_VARIABLE])
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONHOME"}
        return subprocess.Popen(
            [python, "-P", "-m", "besom.runner.wandb.relay"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=dict(environment, PYTHONPATH=path),
        )


class _CurrentTrial:
    """Holds the trial that is being served. One process may serve several, one after another."""

    send: Callable[[dict[str, Any]], bool] | None = None  # answers whether to stop
    stop: type[SystemExit] = Stop
    runs = 0


def install(send: Callable[[dict[str, Any]], bool] | None, stop: type[SystemExit] = Stop) -> None:
    """Pass what the wandb client logs to `send`, whether the client is imported already or only later.

    Args:
        send: Takes a message, and returns whether to stop. With None, the client acts as it does outside a sweep.
        stop: The exception that ends the script.
    """
    _CurrentTrial.send = send
    _CurrentTrial.stop = stop
    _CurrentTrial.runs = 0
    if "wandb" in sys.modules:
        _wrap(sys.modules["wandb"])
    elif _ImportHook not in sys.meta_path:
        sys.meta_path.insert(0, _ImportHook)


class _ImportHook:
    """Wraps the wandb module as soon as it has been imported."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> Any:
        """Return the spec that the other finders give for wandb, with a loader that also wraps it."""
        if name != "wandb":
            return None
        others = (each for each in sys.meta_path if each is not cls and hasattr(each, "find_spec"))
        specs = (finder.find_spec(name, path, target) for finder in others)
        spec: Any = next((found for found in specs if found), None)
        if spec is not None and spec.origin and hasattr(spec.loader, "exec_module"):
            execute = spec.loader.exec_module

            def execute_and_wrap(module: Any) -> None:
                execute(module)
                if module.__name__ == name:
                    _wrap(module)

            spec.loader.exec_module = execute_and_wrap
        return spec


def _wrap(wandb: Any) -> None:
    if getattr(wandb, "_besom_wrapped", False) or "wandb.sdk.wandb_run" not in sys.modules:
        return
    import threading

    wandb._besom_wrapped = True
    run = sys.modules["wandb.sdk.wandb_run"].Run
    summary = sys.modules["wandb.sdk.wandb_summary"].Summary
    for owner, name, wrapper in (
        (wandb, "init", _init),
        (run, "log", _log),
        (run, "__exit__", _exit),
        (run, "_tensorboard_callback", _sync_tensorboard),
        (summary, "_update", _update_summary),
    ):
        setattr(owner, name, _with_wrapper(getattr(owner, name), wrapper))
    sys.excepthook = _with_wrapper(sys.excepthook, _excepthook)
    if hasattr(threading, "excepthook"):  # from Python 3.8
        threading.excepthook = _with_wrapper(threading.excepthook, _thread_excepthook)


def _with_wrapper(original: Any, wrapper: Any) -> Any:
    @functools.wraps(original)
    def wrapped(*arguments: Any, **keys: Any) -> Any:
        return wrapper(original, *arguments, **keys) if _CurrentTrial.send else original(*arguments, **keys)

    return wrapped


def _ranks() -> tuple[int, int]:
    """Return this process's rank, and the number of ranks."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    if "WORLD_SIZE" not in os.environ:
        return 0, 1
    rank = os.environ.get("RANK", os.environ.get("LOCAL_RANK", 0))
    return int(rank), int(os.environ["WORLD_SIZE"])


def _send(metrics: dict[str, Any], **more: Any) -> bool:
    """Send metrics to besom, and return whether the script is to stop."""
    rank, ranks = _ranks()
    assert _CurrentTrial.send
    return _CurrentTrial.send(dict(more, metrics=metrics, rank=rank, ranks=ranks))


def _init(original: Any, *arguments: Any, **keys: Any) -> Any:
    """As under W&B's agent, the sweep names the run. A disabled run would neither lock its config nor log."""
    import inspect

    keys.update(zip(inspect.signature(original).parameters, arguments))
    keys["id"] = _run_id(str(keys.get("id")))
    if os.environ["BESOM_WANDB_MODE"] == "offline" or keys.get("mode") == "disabled":
        keys["mode"] = "offline"
        keys["dir"] = os.environ["BESOM_WANDB_DIR"]
    if not any(keys.get(name) for name in ("resume", "resume_from", "fork_from")):
        keys["resume"] = "allow"  # or a later attempt's history would overwrite an earlier one's
    for name in ("project", "entity"):
        if f"BESOM_WANDB_{name.upper()}" in os.environ:
            keys[name] = os.environ[f"BESOM_WANDB_{name.upper()}"]
    return original(**keys)


def _run_id(asked: str) -> str:
    """W&B's recipe for cross-validation clears the sweep's variables, so that the folds' runs are not scored."""
    trial = os.environ["BESOM_WANDB_RUN_ID"]
    resumes_trial = asked.startswith(trial) and _UNSCORED_MARK not in asked
    if not (resumes_trial or "WANDB_RUN_ID" in os.environ or "WANDB_SWEEP_PARAM_PATH" in os.environ):
        return asked if _UNSCORED_MARK in asked else trial + _UNSCORED_MARK + os.urandom(4).hex()
    _CurrentTrial.runs += 1
    rank, _ = _ranks()
    run_id = trial
    if rank:
        run_id += f"-rank{rank}"
    if _CurrentTrial.runs > 1:
        run_id += f"-{_CurrentTrial.runs}"
    return run_id


def _is_unscored(run: Any) -> bool:
    return _UNSCORED_MARK in str(getattr(run, "id", ""))


def _log(original: Any, run: Any, data: Any, step: Any = None, commit: Any = None, *more: Any, **keys: Any) -> None:
    original(run, data, step, commit, *more, **keys)
    if _is_unscored(run):
        return
    commits = step is None if commit is None else bool(commit)
    should_stop = _send(_flat_metrics(data), kind="log", step=_scalar(step), commit=commits)
    if should_stop and not _is_ending():
        raise _CurrentTrial.stop()


def _sync_tensorboard(original: Any, run: Any, logdir: Any, *more: Any, **keys: Any) -> None:
    """A writer is about to create its event file. Trials may share the folder, so the file is known by its process."""
    import glob
    import json
    import socket

    original(run, logdir, *more, **keys)
    if _is_unscored(run) or _ranks()[0]:
        return
    writer = getattr(sys.modules.get("tensorboardX.event_file_writer"), "EventsWriter", None)
    if writer and not hasattr(writer.__init__, "__wrapped__"):
        writer.__init__ = _with_wrapper(writer.__init__, _name_by_process)
    folder = glob.escape(os.path.abspath(logdir))
    pattern = f"{folder}/*tfevents*.{glob.escape(socket.gethostname())}.{os.getpid()}.*"
    with open(os.environ["BESOM_WANDB_SYNCED_LIST"], "a", encoding="utf-8") as file:
        file.write(json.dumps([pattern, glob.glob(pattern)]) + "\n")


def _name_by_process(original: Any, writer: Any, file_prefix: str, filename_suffix: str = "") -> None:
    """tensorboardX, unlike torch and TensorFlow, leaves the process out of the name."""
    original(writer, file_prefix, f".{os.getpid()}.0{filename_suffix}")


def _is_ending() -> bool:
    """A `finally` that the stop set off, or an exit handler, may run to its end."""
    import threading

    return isinstance(sys.exc_info()[1], _CurrentTrial.stop) or not threading.current_thread().is_alive()


def _thread_excepthook(original: Any, failure: Any) -> None:
    """A thread ends quietly on SystemExit, but not on a subclass."""
    if not isinstance(failure.exc_value, _CurrentTrial.stop):
        original(failure)


def _update_summary(original: Any, summary: Any, record: Any) -> None:
    original(summary, record)
    callback = getattr(summary, "_update_callback", None)  # a method of the summary's run
    if _is_unscored(getattr(callback, "__self__", None)):
        return
    updates = {".".join(map(str, item.key)): item.value for item in record.update}
    _send(_flat_metrics(updates), kind="summary")


def _exit(original: Any, run: Any, kind: Any, error: Any, traceback: Any) -> None:
    """`with wandb.init()` would print the stop as a crash, and mark the run failed."""
    if isinstance(error, _CurrentTrial.stop):
        original(run, None, None, None)
    else:
        original(run, kind, error, traceback)


def _excepthook(original: Any, *failure: Any) -> None:
    """A rank that was waiting for rank 0 when that was stopped fails in that exchange, through no fault."""
    if _ranks()[0] and _send({}, kind="summary"):
        raise SystemExit(0)
    original(*failure)


def _flat_metrics(data: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Return the numbers and short texts by dotted name. Only the W&B run keeps images, tables and the like."""
    flat = {}
    for key, value in data.items():
        if isinstance(value, Mapping) and prefix.count(".") < _MAX_DEPTH:
            flat.update(_flat_metrics(value, f"{prefix}{key}."))
        elif isinstance(value, str) and len(value) <= _MAX_TEXT_LENGTH:
            flat[f"{prefix}{key}"] = value
        else:
            number = _scalar(value)
            if number is not None:
                flat[f"{prefix}{key}"] = number
    return flat


def _scalar(value: Any) -> float | None:
    try:
        if hasattr(value, "numpy") and not hasattr(value, "item"):  # TensorFlow's
            value = value.numpy()
        value = value.item() if hasattr(value, "item") else value
    except Exception:  # an array of several numbers, in each library's own words
        return None
    return value if isinstance(value, (int, float)) else None

"""Whether a process that has imported the user's code may be forked, and making the fork look fresh."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import atexit
import fcntl
import gc
import importlib.util
import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

# What `signal` wraps. The wrappers turn numbers into enums and back, which costs a fork some fifty pages.
set_handler = _signal.signal
DEFAULT = _signal.SIG_DFL

_FORK_AWARE_THREADS = ("jemalloc_bg_thd",)


class _SeedDetector:
    """Notices `random.seed(...)`. It does not import `random` itself, whose at-fork handler is costly."""

    def __init__(self) -> None:
        self._seeded = False
        self._seed: Any = None
        if "random" in sys.modules:
            self._watch(sys.modules["random"])
        else:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        """Act as an import hook, which wraps `random.seed` as soon as `random` is imported."""
        if name != "random":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        execute = spec.loader.exec_module

        def execute_and_watch(module: Any) -> None:
            execute(module)
            self._watch(module)

        spec.loader.exec_module = execute_and_watch
        return spec

    def chosen_state(self) -> Any:
        """Stop watching, and return the generator's state if a seed was chosen, or else None."""
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        random: Any = sys.modules.get("random")
        if self._seed:
            random.seed = self._seed
        return random.getstate() if self._seeded else None

    def _watch(self, random: Any) -> None:
        def seed(a: Any = None, version: int = 2) -> None:
            self._seeded = a is not None
            self._seed(a, version)

        if hasattr(random, "getstate"):  # or it is the user's own random.py
            self._seed = random.seed
            random.seed = seed


class Baseline:
    """The state of the process before it imports the user's code, to tell what the import did."""

    def __init__(self) -> None:
        self._descriptors = set(_open_descriptors())
        self._trial_variable_read = ""
        self._random_state: Any = None
        self._files: list[io.IOBase] = []

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Notice whether the block reads the trial's variables or seeds `random`."""
        plain = type(os.environ)
        baseline = self
        seed_detector = _SeedDetector()

        class WatchedEnvironment(plain):  # type: ignore[valid-type,misc]
            def __getitem__(self, key: str) -> Any:
                if isinstance(key, str) and key.startswith(("BESOM_TRIAL_", "BESOM_ATTEMPT")):
                    baseline._trial_variable_read = key
                return super().__getitem__(key)

        os.environ.__class__ = WatchedEnvironment
        try:
            yield
        finally:
            os.environ.__class__ = plain
            self._random_state = seed_detector.chosen_state()

    def hazard(self) -> str:
        """Return why a fork would not be as good as a new process, or an empty string if it would."""
        if sys.platform != "linux":
            return "only Linux forks safely"
        if self._trial_variable_read:
            return "importing the function reads its trial"
        if getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None):
            return "importing the function starts JAX"
        for descriptor in set(_open_descriptors()) - self._descriptors:
            if held := _shared_resource(descriptor):
                return f"importing the function {held}"
        if len(_threads()) > 1 or _has_native_threads():
            return "importing the function starts threads"
        if _has_children():
            return "importing the function starts processes"
        return ""

    def freeze(self) -> None:
        """Ready the process to be forked many times."""
        self._files = _open_files()
        self.flush()
        atexit._clear()  # handlers of the import would tear down what all the trials share
        gc.freeze()  # so that a fork's collector leaves these pages shared

    def flush(self) -> None:
        """Write out what a normal exit would."""
        for file in (*self._files, *_open_files(), sys.stdout, sys.stderr):
            with suppress(Exception):
                file.flush()

    def refresh_randomness(self) -> None:
        """Seed the global generators as a new process would: from entropy, unless the import chose a seed."""
        if self._random_state:
            sys.modules["random"].setstate(self._random_state)
        numpy = sys.modules.get("numpy.random")
        torch = sys.modules.get("torch")
        if numpy and numpy.get_bit_generator().seed_seq is not None:  # None once numpy.random.seed was called
            numpy.seed(int.from_bytes(os.urandom(4)))
        if torch and torch.initial_seed() >= 2**32:  # a seed that no one typed
            torch.default_generator.seed()


def _threads() -> list[Any]:
    """Return the live threads, without importing `threading`: its at-fork handler alone doubles a fork's cost."""
    return sys.modules["threading"].enumerate() if "threading" in sys.modules else []


def _open_files() -> list[io.IOBase]:
    kinds = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    return [item for item in gc.get_objects() if type(item) in kinds]


def _open_descriptors() -> list[int]:
    listed = os.listdir("/proc/self/fd") if sys.platform == "linux" else []
    return [int(name) for name in listed if os.path.lexists(f"/proc/self/fd/{name}")]


def _shared_resource(descriptor: int) -> str:
    """Say what a descriptor holds that forks must not share, or return an empty string."""
    path = os.readlink(f"/proc/self/fd/{descriptor}")
    mode = os.fstat(descriptor).st_mode
    if path.startswith(("/dev/nvidia", "/dev/kfd", "/dev/dxg", "/dev/accel")):
        return "starts the GPU driver"
    if stat.S_ISSOCK(mode):
        return "opens a connection"
    if stat.S_ISREG(mode) and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY:
        return f"leaves {os.path.basename(path)} open"  # forks would move one another's position in it
    return ""


def _has_native_threads() -> bool:
    if len(os.listdir("/proc/self/task")) == 1:
        return False
    # A pool that prepares for forks, as OpenBLAS's does, shuts down at the first and restarts when needed.
    pid = os.fork()
    if pid == 0:
        os._exit(0)
    os.waitpid(pid, 0)
    names = []
    for task in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
        with suppress(OSError), open(f"/proc/self/task/{task}/comm") as file:
            names.append(file.read().strip())
    return any(name not in _FORK_AWARE_THREADS for name in names)


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def left_something_running() -> bool:
    """Return whether a trial left a thread, timer or child process, so that its worker cannot be reused."""
    threads = _threads()
    timers = [thread for thread in threads if isinstance(thread, sys.modules["threading"].Timer)]
    if any(not timer.finished.is_set() for timer in timers):  # a daemon too would go off in the next trial
        return True
    return sum(not thread.daemon for thread in threads) > 1 or (sys.platform == "linux" and _has_children())

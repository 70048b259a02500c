"""Three sweeps that commit 97b13e9 submitted to Slurm, and whose jobs have yet to start."""

import pickle
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

FIXTURE = Path(__file__).parent / "store" / "formats" / "queued-1"
PREFIX = "besom-queued-"


@contextmanager
def queued_project():
    """A copy of them. Its name is as long as the original's, so that it can take that one's place inside a pickle."""
    with tempfile.TemporaryDirectory(prefix=PREFIX, dir="/tmp") as folder:
        root = Path(folder)
        shutil.copytree(FIXTURE, root, dirs_exist_ok=True)
        (root / "folders").rename(root / "sweeps")
        for file in root.glob("sweeps/*/slurm/**/*.*"):
            content = file.read_bytes().replace(f"{PREFIX}00000000".encode(), root.name.encode())
            if file.name == "sweep.pickle":  # which begins with the sys.path of the process that wrote it
                content = pickle.dumps(sys.path) + content[content.index(b"a.") + 2 :]
            file.write_bytes(content)
        yield root

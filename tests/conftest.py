import gc
import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from support import Project

pytest_plugins = ["cluster_fixtures", "forked_runners"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of besom's processes would compile it anew
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin, in each process that imports numpy
os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
os.environ["COLUMNS"] = "80"
# An xdist worker has no script file, so besom would take it for the user's code and scan every test module, each sweep.
vars(sys.modules["__main__"]).setdefault("__file__", pytest.__file__)
# The default has the collector walk all of pytest's objects again and again.
gc.set_threshold(50_000)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = Project(tmp_path)
    yield project
    project.close()

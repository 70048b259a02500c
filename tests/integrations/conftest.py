import gc

import pytest


@pytest.fixture(autouse=True)
def _small_and_offline(monkeypatch, tmp_path):
    """Tiny models train fastest on one thread, and no test may download one or write into the checkout."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _quick_collections(request):
    """Each Trainer collects garbage, and walking the frameworks' objects would take longer than the training."""
    if request.node.get_closest_marker("frameworks"):
        gc.freeze()
    yield
    gc.unfreeze()

import os
from pathlib import Path

import besom


def train(config):
    trial = besom.trial()
    Path("calls").touch()
    first = int((trial.checkpoint / "epoch").read_text()) + 1 if trial.checkpoint else 1
    for epoch in range(first, 5):
        if config["x"] == 1 and trial.rep == 1:
            os._exit(3)
        loss = float("nan") if config["x"] == 9 else abs(config["x"] - 4) + 1 / epoch
        besom.report(step=epoch, loss=loss, save=lambda folder, epoch=epoch: (folder / "epoch").write_text(str(epoch)))

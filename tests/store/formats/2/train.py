import os
import time
from pathlib import Path

import besom


def train(config):
    trial = besom.trial()
    Path("calls").touch()
    first = int((trial.checkpoint / "epoch").read_text()) + 1 if trial.checkpoint else 1
    for epoch in range(first, config["epochs"] + 1):
        while config["x"] >= 8 and os.path.exists("hold"):
            time.sleep(0.01)
        loss = config["x"] + 1 / epoch
        besom.report(step=epoch, loss=loss, save=lambda folder, epoch=epoch: (folder / "epoch").write_text(str(epoch)))

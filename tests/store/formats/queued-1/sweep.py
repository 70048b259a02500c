import sys
from dataclasses import dataclass

import besom


@dataclass
class Config:
    lr: float = 0.5
    decay: float = 0.0
    share: float = 0.5
    width: int = 1
    heads: int = 1
    sizes: tuple[int, int] = (1, 1)


def train(config: Config):
    for step in (1, 2, 3):
        besom.report(step=step, loss=config.lr + config.width / step)


LATER = {"begin": "now+1hour"}
SLURM = {"python": "python", "poll": 1, "snapshot": False, "controller": LATER, **LATER}
SEARCHED = {
    "lr": besom.loguniform(1e-3, 1.0),
    "decay": besom.choice([0, besom.lognormal(-3, 1)]),
    "share": besom.beta(2, 2, when="width > 0"),
    "width": besom.integer(1, 8),
    "heads": besom.expr("width // 2"),
    "sizes": (2, 3),
}
SWEEPS = {
    "grid": {"params": {"width": [1, 2]}},
    "search": {"params": SEARCHED, "where": "width < 8", "samples": 3, "schedule": {"method": "asha", "max_step": 3}},
}

if __name__ == "__main__":
    name = sys.argv[1]
    besom.Sweep(train, name=name, minimize="loss", slurm=SLURM, **SWEEPS[name]).run(on="slurm", detach=True)

"""Simulated families of models whose best hyperparameters are known at every scale.

A seed draws the number of cells and parameters, the exponents, the noise, and how far the truth strays from a power
law. The shapes in `HELD_OUT` played no part in the design of the method.
"""

import itertools
import math

import numpy as np

import besom

HALF_RANGE = 3.5  # of each searched parameter, in natural logarithms
MAX_STEP = 27


def _valley(z: np.ndarray) -> float:
    return float(z[0] ** 2 + ((z[1:] - 0.25 * z[0] ** 2) ** 2).sum())


# Each gives the excess loss at an offset from the best values, and is least at 0.
TUNED = {
    "bowl": lambda z: float(z @ z),
    "cone": lambda z: float(np.sqrt(z @ z)),
    "cliff": lambda z: math.nan if z[0] > 1.3 else float(2 * (np.exp(z) - z - 1).sum()),
    "plateau": lambda z: 2 * (1 - math.exp(-(z @ z) / 2)),
    "lopsided": lambda z: float((np.where(z > 0, 2.0, 0.5) * z**2).sum()),
    "ripples": lambda z: float(z @ z + 0.15 * (1 - np.cos(5 * z)).sum()),
}
HELD_OUT = {
    "funnel": lambda z: math.log1p(4 * z @ z),
    "bent valley": _valley,
    "blow-up": lambda z: 50.0 if z.max() > 1.5 else float((np.abs(z) ** 1.5).sum()),
}
SHAPES = TUNED | HELD_OUT


class Law:
    """The losses of one family of models. With `moves` false, the best values follow no trend."""

    def __init__(self, shape: str, seed: int, moves: bool = True) -> None:
        rng = np.random.default_rng([list(SHAPES).index(shape), seed])
        self.seed = seed
        self.shape = SHAPES[shape]
        self.names = ["lr", "batch", "decay", "eps"][: rng.choice([1, 2, 2, 3, 4])]
        count = len(self.names)
        self.samples = int(rng.choice([8, 12]) + 4 * (count - 1))
        self.search = "random" if count < 3 and rng.random() < 0.5 else "auto"
        if rng.random() < 0.6:
            widths = [64 * 2**step for step in range(rng.integers(4, 7))]
            self.small = [{"width": width} for width in widths]
            self.large = {"width": widths[-1] * int(rng.choice([4, 8, 16]))}
        else:
            pairs = itertools.product([64, 192, 512], [1000, 4000, 16000])
            self.small = [{"width": width, "steps": steps} for width, steps in pairs]
            self.large = {"width": int(rng.choice([2048, 4096])), "steps": int(rng.choice([16000, 64000]))}
        size = (count, len(self.large))
        self.exponents = rng.uniform(0.2, 0.8, size) * rng.choice([-1, 1], size) * moves
        self.exponents.flat[1:] *= rng.random(self.exponents.size - 1) < 0.7
        self.bend = rng.normal(0, 0.02, count) * (rng.random() < 0.5) * self.exponents.any(axis=1)
        self.middle = np.log([list(cell.values()) for cell in self.small]).mean(axis=0)
        self.centre = rng.uniform(-1, 1, count)
        self.scatter = rng.choice([0, 0.05, 0.15])
        mixing = np.eye(count) + np.tril(rng.normal(0, 0.3, (count, count)), -1)
        self.mixing = mixing / rng.uniform(0.8, 2.0, count)
        self.noise = rng.choice([0.003, 0.03, 0.1])
        self.flattening = rng.uniform(0, 0.3)

    def best(self, cell: dict[str, int]) -> np.ndarray:
        """The logarithms of the best values."""
        place = np.log(list(cell.values())) - self.middle
        own = np.random.default_rng([self.seed, *cell.values()]).normal(0, self.scatter, len(self.names))
        return self.centre + self.exponents @ place + self.bend * place[0] ** 2 + own

    def excess(self, cell: dict[str, int], params: dict[str, float], step: float = MAX_STEP) -> float:
        """The loss above the cell's least. Early in training, a larger first parameter looks best."""
        offset = np.log([params[name] for name in self.names]) - self.best(cell)
        offset[0] -= 0.2 * math.log(MAX_STEP / step)
        return self.shape(self.mixing @ offset) * (cell["width"] / 64) ** -self.flattening

    def sweep(self, stop_early: bool = False) -> besom.Results:
        rng = np.random.default_rng(self.seed)
        params = dict.fromkeys(self.names, besom.loguniform(math.exp(-HALF_RANGE), math.exp(HALF_RANGE)))
        optimizer = besom.Optimizer(
            params,
            axes={"scale": self.small},
            minimize="loss",
            search=self.search,
            samples=self.samples * (2 if stop_early else 1),
            seed=self.seed,
            **({"schedule": {"method": "asha", "max_step": MAX_STEP}} if stop_early else {}),
        )
        while job := optimizer.ask():
            cell = {name: job.params[name] for name in self.large}
            step = job.until or MAX_STEP
            floor = 2 + 20 * math.prod(cell.values()) ** -0.2 + 3 / step - 3 / MAX_STEP
            optimizer.tell(job, loss=floor + self.excess(cell, job.params, step) + rng.normal(0, self.noise))
        return optimizer.results

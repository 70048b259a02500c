"""What all strategies share: their settings, their first state, and asking."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np

from besom.evo._checks import Array, finite, numbers, one_of, real, vector, whole
from besom.evo._noise import ClippedDirections, Directions, row_squares
from besom.evo._parts import join, split
from besom.evo._state import State

#: The metadata of a setting that came after the first release. At its default it is no part of a trial's identity, so
#: sweeps over strategies keep their results. Old pickles lack it too, and find the default on the class.
ADDED_LATER = {"besom.omit_default": True}


@dataclass(frozen=True, kw_only=True)
class Strategy:
    """Base class with the settings that every strategy has. The public subclasses describe them."""

    population: int
    parts: int = 1
    noise: Literal["independent", "shared"] = "independent"
    sigma: float = 0.1
    sigma_floor: float = 1e-12
    rate: float = 0.01
    weight_decay: float = 0.0
    clip_min: float | None = field(default=None, metadata=ADDED_LATER)
    clip_max: float | None = field(default=None, metadata=ADDED_LATER)

    _sigma_for_each_weight: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "population", whole("population", self.population, 2 if self._mirrored else 1))
        object.__setattr__(self, "parts", whole("parts", self.parts, 1))
        if self._mirrored and self.population % 2:
            raise ValueError(f"population must be even, as its members are mirrored pairs, not {self.population}")
        one_of("noise", self.noise, "independent", "shared")
        self._check_reals("(0, inf)", "sigma", "sigma_floor", "rate")
        self._check_reals("[0, inf)", "weight_decay")
        if self.sigma_floor > self.sigma:
            raise ValueError(f"sigma_floor ({self.sigma_floor}) must not be above sigma ({self.sigma})")
        self._check_reals(
            "[-inf, inf]", *(name for name in ("clip_min", "clip_max") if getattr(self, name) is not None)
        )
        if self._bounds and self._bounds[0] >= self._bounds[1]:
            raise ValueError(f"clip_min ({self.clip_min}) must be below clip_max ({self.clip_max})")

    def init(self, weights: Any, *, seed: int) -> State:
        """Make the state before the first round.

        Args:
            weights: The vector to start from, which is copied. `Layout.flatten` makes one from a tree.
            seed: The seed of every round's noise, 0 or more.

        Returns:
            The state of round 0.

        Raises:
            ValueError: If `weights` is not a vector of finite numbers, or has fewer of them than `parts`.
        """
        mean = finite("weights", vector("weights", weights)).copy()
        split(mean, self.parts)  # which refuses more parts than weights
        sigma = np.full_like(mean, self.sigma) if self._sigma_for_each_weight else self.sigma
        return State(mean=mean, sigma=sigma, rate=self.rate, seed=whole("seed", seed, 0))

    @property
    def _mirrored(self) -> bool:
        return True

    @property
    def _bounds(self) -> tuple[float, float] | None:
        if self.clip_min is None and self.clip_max is None:
            return None
        low = -math.inf if self.clip_min is None else self.clip_min
        high = math.inf if self.clip_max is None else self.clip_max
        return low, high

    def _clipped(self, directions: Directions) -> Directions:
        """Return the directions in which the members lie, once clipped. They are what the fitness was measured at."""
        return ClippedDirections(directions, self._bounds) if self._bounds else directions

    def _check_reals(self, interval: str, *names: str) -> None:
        for name in names:  # as Python's floats, since numpy's would widen float32 weights
            object.__setattr__(self, name, real(name, getattr(self, name), interval))

    def _directions(self, state: State) -> Directions:
        if not isinstance(state, State):
            raise TypeError(f"state must be the State from init or the last round, not a {type(state).__name__}")
        if bool(np.ndim(state.sigma)) != self._sigma_for_each_weight:
            wanted = "a sigma for each weight" if self._sigma_for_each_weight else "one sigma for all weights"
            raise ValueError(f"{type(self).__name__} needs {wanted}; is this the state of another kind of strategy?")
        count = self.population // 2 if self._mirrored else self.population
        return Directions(state, rows=range(count), parts=self.parts, shared=self.noise == "shared")


@dataclass(frozen=True, kw_only=True)
class AskAndTell(Strategy):
    """Base class of the strategies that hand out members and are told their fitness."""

    maximize: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("maximize", self.maximize, False, True)

    def ask(self, state: State) -> Array:
        """Build this round's members.

        Args:
            state: The round's state. The same state gives the same members.

        Returns:
            An array with a row for each member. If they are mirrored, the second half mirrors the first, until
            they are clipped.

        Raises:
            ValueError: If the state belongs to another kind of strategy.
        """
        return self._members(state, self._directions(state))

    def _members(self, state: State, directions: Directions) -> Array:
        mean = split(state.mean, self.parts)
        count = len(directions.rows)
        sigma = split(state.sigma, self.parts) if self._sigma_for_each_weight else state.sigma
        members = np.empty((self.population, *mean.shape), mean.dtype)
        steps = members[:count]
        for block in directions.blocks():
            np.multiply(block.z, sigma, out=steps[block.rows.start : block.rows.stop])
        if self._mirrored:
            np.subtract(mean, steps, out=members[count:])
        steps += mean
        if self._bounds:
            with np.errstate(over="ignore"):  # a bound may lie beyond float32
                np.clip(members, *self._bounds, out=members)
        return join(members, state.mean.size)

    def _gains(self, state: State, directions: Directions, fitness: Any) -> Array:
        """Return fitness with higher as better, less the weight decay: a column for each part, or one for all."""
        values = numbers("fitness", fitness).astype(np.float64)
        if values.shape not in ((self.population,), (self.population, self.parts)):
            shapes = f"({self.population},) or ({self.population}, {self.parts})"
            raise ValueError(f"fitness must have shape {shapes}, not {values.shape}")
        if values.ndim == 1 and self.parts > 1 and self.noise == "shared":
            raise ValueError(
                "with shared noise, one fitness for each member would move all parts alike; "
                f"give one for each part, of shape ({self.population}, {self.parts}), or use noise='independent'"
            )
        gains = (values if self.maximize else -values).reshape(self.population, -1)
        if self.weight_decay:
            gains -= self.weight_decay * row_squares(split(self._members(state, directions), gains.shape[1]))
        return gains

"""Steps along an estimated gradient, with SGD, Adam or ClipUp, and the decay of rate and sigma."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from besom.evo._checks import Array, one_of
from besom.evo._noise import ClippedDirections, Directions
from besom.evo._shaping import shaped
from besom.evo._state import State, read_only
from besom.evo._strategy import ADDED_LATER, Strategy

ADAM_BETA2 = 0.999
ADAM_EPSILON = 1e-8
CLIPUP_EPSILON = 1e-8
CLIPUP_SPEED = 2.0  # the default greatest step, in rates, as its paper advises


@dataclass(frozen=True, kw_only=True)
class Climbing(Strategy):
    """Base class of the strategies that do gradient ascent. The public subclasses describe its settings."""

    shaping: Literal["rank", "zscore", "rank_zscore", "none"] = "rank"
    optimizer: Literal["sgd", "adam", "clipup"] = "sgd"
    momentum: float = 0.9
    rate_decay: float = 1.0
    rate_floor: float = 0.0
    sigma_decay: float = 1.0
    max_speed: float | None = field(default=None, metadata=ADDED_LATER)

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("shaping", self.shaping, "rank", "zscore", "rank_zscore", "none")
        one_of("optimizer", self.optimizer, "sgd", "adam", "clipup")
        self._check_reals("[0, 1)", "momentum")
        self._check_reals("(0, 1]", "rate_decay")
        self._check_reals("(0, inf)", "sigma_decay")
        if self.max_speed is not None:
            self._check_reals("(0, inf]", "max_speed")
            if self.optimizer != "clipup":
                raise ValueError(f"max_speed needs optimizer='clipup'; {self.optimizer!r} has no greatest step")
        self._check_reals("[0, inf)", "rate_floor")
        if self.rate_floor > self.rate:
            raise ValueError(f"rate_floor ({self.rate_floor}) must not be above rate ({self.rate})")

    def _gradient(self, state: State, directions: Directions, gains: Array) -> Array:
        """Estimate the gradient as Σ F z / (N sigma), over mirrored members."""
        plus, minus = np.split(shaped(gains, self.shaping), 2)
        if self._bounds:
            scale = self.population * state.sigma
            mirrored = ClippedDirections(directions, self._bounds, mirrored=True)
            gradient: Array = self._clipped(directions).combine(plus / scale) + mirrored.combine(minus / scale)
            return gradient
        return directions.combine((plus - minus) / (self.population * state.sigma))

    def _step(self, state: State, gradient: Array, sigma: float | Array) -> State:
        """Return the next state. Only arithmetic that IEEE 754 defines to the bit is used, so all machines agree."""
        squares = None
        if self.optimizer == "adam":
            step, velocity, squares = self._adam(state, gradient)
        elif self.optimizer == "clipup":
            velocity = self._clipup(state, gradient)
            step = state.rate * velocity
        else:
            velocity = self._with_momentum(state, gradient)
            step = state.rate * velocity
        if self.sigma_decay > 1 and float(np.max(sigma)) * self.sigma_decay > math.sqrt(np.finfo(state.mean.dtype).max):
            raise ValueError(
                f"sigma has grown too large for {state.mean.dtype} in round {state.round}; lower sigma_decay"
            )
        sigma = sigma * self.sigma_decay
        sigma = np.maximum(sigma, self.sigma_floor) if isinstance(sigma, np.ndarray) else max(sigma, self.sigma_floor)
        return State(
            mean=read_only(np.add(step, state.mean, out=step)),
            sigma=sigma,
            rate=max(state.rate * self.rate_decay, self.rate_floor),
            seed=state.seed,
            round=state.round + 1,
            velocity=read_only(velocity),
            squares=None if squares is None else read_only(squares),
        )

    def _adam(self, state: State, gradient: Array) -> tuple[Array, Array, Array]:
        """Return Adam's step, and its first and second moments (Kingma and Ba, 2015, Algorithm 1)."""
        first_moment = self._with_momentum(state, (1 - self.momentum) * gradient)
        second_moment = (1 - ADAM_BETA2) * gradient * gradient
        if state.squares is not None:
            second_moment += ADAM_BETA2 * state.squares
        first_bias_correction = 1 - _power(self.momentum, state.round + 1)
        second_bias_correction = 1 - _power(ADAM_BETA2, state.round + 1)
        step = first_moment * (state.rate / first_bias_correction)
        step /= np.sqrt(second_moment / second_bias_correction) + ADAM_EPSILON
        return step, first_moment, second_moment

    def _clipup(self, state: State, gradient: Array) -> Array:
        """Return ClipUp's velocity, in rates: momentum on the gradient's direction, up to a greatest speed.

        See Toklu et al. (2020), arXiv:2008.02387.
        """
        velocity = self._with_momentum(state, gradient / (_norm(gradient) + CLIPUP_EPSILON))
        max_speed = CLIPUP_SPEED * state.rate if self.max_speed is None else self.max_speed
        speed = state.rate * _norm(velocity)
        return velocity * (max_speed / speed) if speed > max_speed else velocity

    def _with_momentum(self, state: State, update: Array) -> Array:
        if state.velocity is None:
            return update
        return update + self.momentum * state.velocity


def _norm(vector: Array) -> float:
    """Return the Euclidean length. A running sum has a fixed order, which BLAS has not."""
    squares = np.square(vector, dtype=np.float64)
    return math.sqrt(np.cumsum(squares, out=squares)[-1])


def _power(base: float, exponent: int) -> float:
    """Raise to a power by squaring, since the last bit of `**` depends on the maths library."""
    result = 1.0
    for bit in f"{exponent:b}":
        result *= result * base if bit == "1" else result
    return result

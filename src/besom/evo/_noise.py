"""A round's random directions, which every side can draw again from the seed, to the bit."""

import math
from collections.abc import Iterator
from functools import cache, cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from besom.evo._checks import Array
from besom.evo._parts import join, split
from besom.evo._state import State

LEVELS = 1 << 16
DRAWS_PER_WORD = 4
CHUNK = 1 << 15  # numbers drawn at once, so that their indices stay in the cache
BLOCK = 1 << 21  # numbers held at once, if a few directions fit in that


@cache
def _quantiles(dtype: Any) -> Array:
    # Rounding to float32 hides the last bit, in which maths libraries differ.
    inverse = NormalDist().inv_cdf
    lower = np.array([inverse((level + 0.5) / LEVELS) for level in range(LEVELS // 2)], np.float32)
    return np.concatenate([lower, -lower[::-1]]).astype(dtype)


def normal(state: State, skip: int, count: int) -> Array:
    """Return `count` of a round's standard normal draws, after the first `skip`.

    Raw bits index a table of quantiles, because numpy keeps its bits stable between versions, but not its normals.
    """
    bits = np.random.PCG64(np.random.SeedSequence(state.seed, spawn_key=(state.round,)))
    bits.advance(skip // DRAWS_PER_WORD)
    table = _quantiles(state.mean.dtype)
    drawn = np.empty(count, state.mean.dtype)
    for start in range(0, count, CHUNK):
        chunk = drawn[start : start + CHUNK]
        levels = bits.random_raw(math.ceil(chunk.size / DRAWS_PER_WORD)).astype("<u8", copy=False).view("<u2")
        table.take(levels[: chunk.size], out=chunk, mode="wrap")  # the default mode would buffer
    return drawn


class Directions:
    """Some of a round's noise vectors z, which are drawn when first needed.

    Args:
        state: The round's state.
        rows: Which of the round's directions these are.
        parts: The number of parts that the weights are cut into.
        shared: Whether all parts use the same draws.
    """

    def __init__(self, state: State, rows: range, parts: int, shared: bool) -> None:
        self.state = state
        self.rows = rows
        self.parts = parts
        self.shared = shared
        self.length = math.ceil(state.mean.size / parts)
        self._width = self.length * (1 if shared else parts)

    @cached_property
    def z(self) -> Array:
        """The draws have shape (rows, parts, length), with one part standing for all if they share their noise."""
        drawn = normal(self.state, self.rows.start * self._width, len(self.rows) * self._width)
        return drawn.reshape(len(self.rows), -1, self.length)

    def blocks(self) -> Iterator["Directions"]:
        """Yield the same directions a few at a time, since all may take as much memory as the population."""
        step = DRAWS_PER_WORD * max(1, BLOCK // (DRAWS_PER_WORD * self._width))  # each begins on a whole word
        if step >= len(self.rows):
            yield self
            return
        for start in range(0, len(self.rows), step):
            yield self._of_rows(self.rows[start : start + step])

    def _of_rows(self, rows: range) -> "Directions":
        return Directions(self.state, rows, self.parts, self.shared)

    def project(self, weights: Array) -> Array:
        """Return z · weights for each direction and part, from one matrix product."""
        rows = split(weights, self.parts)
        if self.z.shape[1] == 1:
            products: Array = self.z[:, 0] @ rows.T
        else:
            products = (self.z.transpose(1, 0, 2) @ rows[:, :, None])[:, :, 0].T
        return products.astype(np.float64)

    def squares(self) -> Array:
        """Return z · z for each direction and part, without the padding."""
        sums = np.zeros((len(self.rows), self.parts))
        full, rest = divmod(self.state.mean.size, self.length)
        sums[:, :full] = row_squares(self.z[:, :full])
        if rest:
            sums[:, full] = row_squares(self.z[:, 0 if self.shared else full, :rest])
        return sums

    def combine(self, factors: Array, *, for_sigma: bool = False) -> Array:
        """Return the sum over directions of factor × z, or `for_sigma` of factor × (z² - 1), as a vector.

        It is summed in a fixed order: the last bits of a matrix product depend on the processor and its threads.
        """
        total = np.zeros((self.parts, self.length), self.state.mean.dtype)
        term = np.empty_like(total)
        columns = factors.astype(total.dtype)[:, :, None]
        for block in self.blocks():
            for row, z in zip(block.rows, block.z, strict=True):
                total += np.multiply(columns[row], z * z - 1 if for_sigma else z, out=term)
        return join(total, self.state.mean.size)


class ClippedDirections(Directions):
    """The directions in which members lie once they are clipped to bounds: (member − mean) / sigma.

    Args:
        drawn: The directions before clipping.
        bounds: The least and the greatest value of a member's weights.
        mirrored: Whether these are of the mirror images, which clipping makes other than the members' negatives.
    """

    def __init__(self, drawn: Directions, bounds: tuple[float, float], mirrored: bool = False) -> None:
        super().__init__(drawn.state, drawn.rows, drawn.parts, shared=False)  # each part is clipped in its own way
        self._drawn = drawn
        self._bounds = bounds
        self._mirrored = mirrored

    @cached_property
    def z(self) -> Array:
        """The directions have shape (rows, parts, length)."""
        with np.errstate(over="ignore"):  # a bound that is infinitely many sigmas away clips nothing
            low, high = (split((bound - self.state.mean) / self.state.sigma, self.parts) for bound in self._bounds)
        clipped: Array = np.clip(-self._drawn.z if self._mirrored else self._drawn.z, low, high)
        return clipped

    def _of_rows(self, rows: range) -> Directions:
        return ClippedDirections(self._drawn._of_rows(rows), self._bounds, self._mirrored)


def row_squares(rows: Array) -> Array:
    """Return the sum of squares along the last axis, as float64."""
    sums: Array = (rows[..., None, :] @ rows[..., :, None])[..., 0, 0]
    return sums.astype(np.float64)

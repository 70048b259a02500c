"""Population-based gradient encoding, from EvoFed (Rahimi et al., 2023)."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from besom.evo._checks import Array, finite, numbers, one_of, vector, whole
from besom.evo._climbing import Climbing
from besom.evo._noise import ClippedDirections, Directions
from besom.evo._similarity import absolute_distances, cosines, squared_distances
from besom.evo._state import State


@dataclass(frozen=True, kw_only=True)
class PBGE(Climbing):
    """Population-based gradient encoding sends a step towards a target as population × parts numbers.

    All sides draw the same population from the seed, so a client sends only how like its target each member's parts
    are. See Rahimi et al. (2023), "EvoFed: Leveraging Evolutionary Strategies for Communication-Efficient Federated
    Learning". The defaults are the paper's for its small CNN.

    Each attribute is a keyword of the constructor.

    Attributes:
        population: The number of members in a round. It must be even under the "rank" encoding.
        parts: The number of equal parts that the weights are cut into. A message has a column for each.
        noise: With "shared", all parts use the same draws. With "independent", each part has its own.
        sigma: The first standard deviation of the noise.
        sigma_floor: The least that sigma may become.
        rate: The first learning rate of the mean.
        weight_decay: Before shaping, fitness is worsened by this times the sum of squares of the member or part.
        clip_min: The least value of a member's weights, or None. The step is estimated from the clipped members.
        clip_max: The greatest, likewise. The mean itself is not clipped.
        shaping: How fitness is shaped: "rank" for centred ranks, "zscore" for z-scores, "rank_zscore" for
            the z-scores of the ranks, or "none".
        optimizer: How the gradient is followed: "sgd", "clipup", or "adam" with β₂ 0.999 and ε 1e-8.
        momentum: The momentum of SGD or ClipUp, or β₁ of Adam.
        rate_decay: Each round multiplies the rate by this.
        rate_floor: The least that the rate may decay to.
        sigma_decay: Each round multiplies sigma by this. Above 1, sigma grows.
        max_speed: The greatest length of a step of ClipUp. By default it is twice the round's rate.
        encoding: With "rank", the paper's, a message holds the fitness of mirrored members. With "projection", it
            holds the projections of the update on random directions, and `sigma` and `shaping` are not used.
        similarity: The fitness under "rank": "l2" for minus the squared distance to the target, "l1" or "cosine".

    Raises:
        TypeError: If a setting has the wrong type.
        ValueError: If a setting is out of range.

    Example:
        ```python
        codec = evo.PBGE(encoding="projection", population=10, parts=10, rate=0.1, momentum=0)
        state = codec.init(np.zeros(1000), seed=7)  # on every side
        message = codec.encode(state, np.ones(1000))  # on a client
        state = codec.decode(state, message)  # on every side
        ```
    """

    encoding: Literal["rank", "projection"] = "rank"
    similarity: Literal["l2", "l1", "cosine"] = "l2"
    noise: Literal["independent", "shared"] = "shared"
    sigma: float = 0.35
    rate: float = 0.0427
    rate_decay: float = 0.999

    def __post_init__(self) -> None:
        one_of("encoding", self.encoding, "rank", "projection")
        one_of("similarity", self.similarity, "l2", "l1", "cosine")
        if self.encoding == "projection" and self.similarity != "l2":
            raise ValueError(f"similarity={self.similarity!r} needs encoding='rank'; projections belong to 'l2'")
        super().__post_init__()
        if self.encoding == "projection" and self._bounds:
            raise ValueError("clip_min and clip_max need encoding='rank'; projections have no members to clip")

    @property
    def _mirrored(self) -> bool:
        return self.encoding == "rank"

    def encode(self, state: State, target: Any) -> Array:
        """Make the message that moves `state.mean` towards a target.

        Args:
            state: This round's state.
            target: The vector of weights to move towards, such as the mean after some local training.

        Returns:
            A float32 array of shape (population, parts). It belongs to `state.round`, but does not say so.

        Raises:
            ValueError: If the target has the wrong size, is not finite, or is too large for a float32 message.
        """
        directions = self._directions(state)
        goal = finite("target", vector("target", target, state.mean.size))
        with np.errstate(over="ignore", invalid="ignore"):
            message = self._message(state, directions, goal.astype(state.mean.dtype, copy=False))
        if not np.isfinite(message).all():
            raise ValueError("the target or the mean is too large for a float32 message; has training diverged?")
        return message

    def _message(self, state: State, directions: Directions, goal: Array) -> Array:
        if self.encoding == "projection":
            update = goal - state.mean
            if self.weight_decay:
                update -= self.weight_decay * state.mean
            return np.concatenate([block.project(update) for block in directions.blocks()], dtype=np.float32)

        def fitness_of(chosen: Directions) -> Array:
            pairs = [self._fitness(block, float(state.sigma), state.mean, goal) for block in chosen.blocks()]
            return np.concatenate(pairs, axis=1)

        if self._bounds:  # a clipped member's mirror image is no member, so each half is measured alone
            halves = (ClippedDirections(directions, self._bounds, mirrored) for mirrored in (False, True))
            fitness = np.concatenate([fitness_of(half)[0] for half in halves])
        else:
            fitness = fitness_of(directions).reshape(self.population, self.parts)
        # What all members have in common says nothing, and would use up float32's digits.
        message: Array = (fitness - fitness.mean(axis=0)).astype(np.float32)
        return message

    def decode(self, state: State, message: Any) -> State:
        """Take the step that a message describes.

        Args:
            state: The state in which the message was made.
            message: What `encode` or `average` gave.

        Returns:
            The next round's state. Equal settings, states and messages give states that are equal to the bit.

        Raises:
            ValueError: If the message has the wrong shape, or is not finite.
        """
        directions = self._directions(state)
        values = finite("message", numbers("message", message)).astype(np.float64)
        if values.shape != (self.population, self.parts):
            raise ValueError(f"message must have shape {(self.population, self.parts)}, not {values.shape}")
        if self.encoding == "projection":
            gradient = directions.combine(values / self.population)  # on average, the update itself
        else:
            gradient = self._gradient(state, directions, values)
        return self._step(state, gradient, state.sigma)

    def compression(self, size: int) -> float:
        """Compute how much smaller a message is than the weights.

        Args:
            size: The number of weights.

        Returns:
            The share of the numbers that is saved, 1 − population × parts / size.
        """
        return 1 - self.population * self.parts / whole("size", size, 1)

    def _fitness(self, directions: Directions, sigma: float, mean: Array, target: Array) -> Array:
        if self.similarity == "cosine":
            fitness = cosines(directions, sigma, mean, target)
        else:
            distances = squared_distances if self.similarity == "l2" else absolute_distances
            fitness = -distances(directions, sigma, target - mean)
        if self.weight_decay:
            fitness -= self.weight_decay * squared_distances(directions, sigma, -mean)
        return fitness


def average(messages: Iterable[Any], weights: Any = None) -> Array:
    """Combine the clients' messages of a round into one.

    Args:
        messages: Arrays of one shape, (population, parts).
        weights: A weight for each message, such as the client's number of examples. By default they are equal.

    Returns:
        The weighted mean, as float32.

    Raises:
        ValueError: If the shapes differ, a value is not finite, or the weights are negative or all zero.
    """
    arrays = [finite(f"message {i}", numbers(f"message {i}", each)) for i, each in enumerate(messages)]
    shapes = sorted({array.shape for array in arrays})
    if len(shapes) != 1 or len(shapes[0]) != 2:
        raise ValueError(f"messages must be one or more arrays of one shape (population, parts), not of {shapes}")
    shares = np.ones(len(arrays)) if weights is None else numbers("weights", weights).astype(np.float64)
    if shares.shape != (len(arrays),):
        raise ValueError(f"weights must be {len(arrays)} numbers, one for each message, not of shape {shares.shape}")
    if (finite("weights", shares) < 0).any() or not shares.any():
        raise ValueError("weights must not be negative, nor all zero")
    total = np.zeros(shapes[0])
    for share, array in zip(shares / math.fsum(shares), arrays, strict=True):
        total += share * array.astype(np.float64)
    return total.astype(np.float32)

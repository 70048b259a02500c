"""Policy gradients with parameter-based exploration (Sehnke et al., 2010), with symmetric sampling."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from besom.evo._climbing import Climbing
from besom.evo._shaping import shaped
from besom.evo._state import State
from besom.evo._strategy import AskAndTell


@dataclass(frozen=True, kw_only=True)
class PGPE(AskAndTell, Climbing):
    """Policy gradients with parameter-based exploration learn a mean, and a sigma for each weight.

    The difference of a mirrored pair's fitness moves the mean, and its sum moves the sigmas. See Sehnke et al. (2010),
    "Parameter-exploring policy gradients".

    Each attribute is a keyword of the constructor.

    Attributes:
        population: The number of members in a round. It must be even, since they come in mirrored pairs.
        parts: The number of equal parts that the weights are cut into. Each may have a fitness of its own.
        noise: With "independent", each part has its own draws. With "shared", all parts use the same, and fitness
            must be given for each part.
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
        maximize: Whether higher fitness is better. By default lower is.
        sigma_rate: The learning rate of sigma.
        sigma_max_change: The share by which sigma may move in a round.

    Raises:
        TypeError: If a setting has the wrong type.
        ValueError: If a setting is out of range.

    Example:
        ```python
        strategy = evo.PGPE(population=16)
        state = strategy.init(np.zeros(10), seed=0)
        for _ in range(200):
            members = strategy.ask(state)
            state = strategy.tell(state, ((members - 1) ** 2).sum(axis=1))
        ```
    """

    rate: float = 0.1
    sigma_rate: float = 0.1
    sigma_max_change: float = 0.2

    _sigma_for_each_weight: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_reals("[0, inf)", "sigma_rate")
        self._check_reals("(0, 1)", "sigma_max_change")

    def tell(self, state: State, fitness: Any) -> State:
        """Learn from a round's fitness.

        Args:
            state: The state whose members were evaluated.
            fitness: A value for each member of `ask(state)`, or an array of shape (population, parts) to rank and move
                each part by itself. NaN counts as the worst.

        Returns:
            The next round's state.

        Raises:
            ValueError: If `fitness` has the wrong shape, or the state belongs to another kind of strategy.
        """
        directions = self._directions(state)
        gains = shaped(self._gains(state, directions, fitness), self.shaping)
        directions = self._clipped(directions)
        plus, minus = np.split((gains - gains.mean(axis=0)) / self.population, 2)
        change = self.sigma_rate * directions.combine(plus + minus, for_sigma=True)
        sigma = state.sigma * (1 + np.clip(change, -self.sigma_max_change, self.sigma_max_change))
        gradient = state.sigma * directions.combine(plus - minus)
        return self._step(state, gradient, sigma)

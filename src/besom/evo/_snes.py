"""The separable natural evolution strategy (Wierstra et al., 2014)."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from besom.evo._checks import whole
from besom.evo._shaping import ranks
from besom.evo._state import State
from besom.evo._strategy import AskAndTell


@dataclass(frozen=True, kw_only=True)
class SNES(AskAndTell):
    """The separable natural evolution strategy follows the natural gradient of a mean and a sigma for each weight.

    Its members are not mirrored, and it has its own rank weights. See Wierstra et al. (2014), "Natural Evolution
    Strategies".

    Each attribute is a keyword of the constructor.

    Attributes:
        population: The number of members in a round, at least 2.
        parts: The number of equal parts that the weights are cut into. Each may have a fitness of its own.
        noise: With "independent", each part has its own draws. With "shared", all parts use the same, and fitness
            must be given for each part.
        sigma: The first standard deviation of the noise.
        sigma_floor: The least that sigma may become.
        rate: The learning rate of the mean.
        weight_decay: Before shaping, fitness is worsened by this times the sum of squares of the member or part.
        clip_min: The least value of a member's weights, or None. The step is estimated from the clipped members.
        clip_max: The greatest, likewise. The mean itself is not clipped.
        maximize: Whether higher fitness is better. By default lower is.
        sigma_rate: The learning rate of sigma. By default it is (3 + ln d) / (5 √d), where d is the number of weights
            that one fitness judges.

    Raises:
        TypeError: If a setting has the wrong type.
        ValueError: If a setting is out of range.

    Example:
        ```python
        strategy = evo.SNES(population=16, sigma=0.5)
        state = strategy.init(np.zeros(10), seed=0)
        for _ in range(200):
            members = strategy.ask(state)
            state = strategy.tell(state, ((members - 1) ** 2).sum(axis=1))
        ```
    """

    rate: float = 1.0
    sigma_rate: float | None = None

    _sigma_for_each_weight: ClassVar[bool] = True

    def __post_init__(self) -> None:
        whole("population", self.population, 2)
        super().__post_init__()
        if self.sigma_rate is not None:
            self._check_reals("[0, inf)", "sigma_rate")

    @property
    def _mirrored(self) -> bool:
        return False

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
        gains = self._gains(state, directions, fitness)
        directions = self._clipped(directions)
        utility = np.maximum(0, np.log((self.population / 2 + 1) / (self.population - ranks(gains))))
        utility = utility / utility.sum(axis=0) - 1 / self.population
        sigma_rate = self.sigma_rate
        if sigma_rate is None:
            dimensions = math.ceil(state.mean.size / gains.shape[1])  # of what one fitness judges
            sigma_rate = (3 + math.log(dimensions)) / (5 * math.sqrt(dimensions))
        mean = state.mean + state.rate * state.sigma * directions.combine(utility)
        sigma = state.sigma * np.exp(sigma_rate / 2 * directions.combine(utility, for_sigma=True))
        sigma = np.maximum(sigma, self.sigma_floor)
        return State(mean=mean, sigma=sigma, rate=state.rate, seed=state.seed, round=state.round + 1)

"""All that changes from round to round."""

from dataclasses import dataclass, fields
from typing import Any

from besom.evo._checks import Array, numbers, real, vector, whole


@dataclass(frozen=True, eq=False)
class State:
    """A state holds all that a strategy changes from round to round.

    A strategy's `init` makes the first, and each round gives a new one. It is read-only, and can be pickled into a
    checkpoint. Use `dataclasses.replace` to change a field.

    Attributes:
        mean: The vector of weights around which members are drawn.
        sigma: The standard deviation of the noise: one number, or one for each weight.
        rate: The present learning rate of the mean.
        seed: The seed from which every round's noise is drawn.
        round: The number of rounds so far.
        velocity: SGD's velocity or Adam's first moment. None before the first step, and under SNES.
        squares: Adam's second moment, or None.

    Example:
        ```python
        state = dataclasses.replace(state, rate=state.rate / 2)
        ```
    """

    mean: Array
    sigma: float | Array
    rate: float
    seed: int
    round: int = 0
    velocity: Array | None = None
    squares: Array | None = None

    def __post_init__(self) -> None:
        """Convert whatever `dataclasses.replace` is given, such as a schedule's float64, to the types of a round."""
        mean = vector("mean", self.mean)
        values: dict[str, Any] = {
            "rate": _scalar("rate", self.rate, "[0, inf)"),
            "seed": whole("seed", self.seed, 0),
            "round": whole("round", self.round, 0),
        }
        if not numbers("sigma", self.sigma).ndim:
            values["sigma"] = _scalar("sigma", self.sigma, "(0, inf)")
        for name in ("mean", "sigma", "velocity", "squares"):
            if name not in values and getattr(self, name) is not None:
                array = vector(name, getattr(self, name), mean.size)
                values[name] = read_only(array.astype(mean.dtype, copy=array.flags.writeable))
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the constructor, since pickle and deepcopy make arrays writeable again.
        return type(self), tuple(getattr(self, field.name) for field in fields(self))


def read_only(array: Array) -> Array:
    """Make an array read-only, or a client that trained on it in place would silently fall out of step.

    A State copies every array that is not.
    """
    array.setflags(write=False)
    return array


def _scalar(name: str, value: object, interval: str) -> float:
    array = numbers(name, value)
    return real(name, value if array.ndim else float(array), interval)

"""besom's searchers inside an Optuna study."""

from besom.integrations.optuna._sampler import BesomSampler

__all__ = ["BesomSampler"]

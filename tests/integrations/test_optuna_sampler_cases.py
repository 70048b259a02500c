"""The tests that Optuna holds every sampler to."""

import pytest
from optuna.testing import pytest_samplers

from besom.integrations.optuna import BesomSampler


class TestOptunasOwnCases(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return lambda: BesomSampler(seed=0)

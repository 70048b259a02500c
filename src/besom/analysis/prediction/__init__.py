"""The searched values to use in a cell that was not run, from how the best ones move across the cells that were."""

from besom.analysis.prediction.answer import Prediction, predict
from besom.analysis.prediction.drawing import Trend, trends

__all__ = ["Prediction", "Trend", "predict", "trends"]

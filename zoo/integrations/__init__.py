"""Text Zoo's models inside other programs. Only a framework's own module imports that framework."""

from zoo.integrations.endpointer import Endpointer
from zoo.integrations.turn_predictor import TurnPrediction, TurnPredictor

__all__ = ["Endpointer", "TurnPrediction", "TurnPredictor"]

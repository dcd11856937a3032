"""Keras callbacks that control a run or show its progress."""

from training.callbacks.public import Curves, SamplePredictions, TaskMetrics

__all__ = ["Curves", "SamplePredictions", "TaskMetrics"]

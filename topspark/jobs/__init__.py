"""Whole jobs, with their times, energy and results: what `infer`, `train` and `run` do."""

from topspark.jobs.checkpoints import resume
from topspark.jobs.comparison import compare_networks, gains
from topspark.jobs.evaluation import Result, evaluate
from topspark.jobs.history import HistoryPoint, load_history
from topspark.jobs.inference import infer
from topspark.jobs.training import train

__all__ = [
    "HistoryPoint",
    "Result",
    "compare_networks",
    "evaluate",
    "gains",
    "infer",
    "load_history",
    "resume",
    "train",
]

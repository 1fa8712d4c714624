"""Whole jobs, with their times, energy and results: what `infer`, `train` and `run` do."""

from topspark.jobs.checkpoints import resume
from topspark.jobs.comparison import compare_networks, gains
from topspark.jobs.evaluation import Result, evaluate
from topspark.jobs.training import train

__all__ = ["Result", "compare_networks", "evaluate", "gains", "resume", "train"]

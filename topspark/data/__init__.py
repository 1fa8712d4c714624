"""Data sets and users' own data, as bytes for images and indices for labels."""

from topspark.data.labels import class_indices
from topspark.data.loading import as_recordings, from_arrays, load_dataset, load_samples
from topspark.data.predictions import csv_text, write_predictions
from topspark.data.recordings import Recordings
from topspark.data.scaling import to_images
from topspark.data.types import DataInfo, Dataset, Label, Split

__all__ = [
    "DataInfo",
    "Dataset",
    "Label",
    "Recordings",
    "Split",
    "as_recordings",
    "class_indices",
    "csv_text",
    "from_arrays",
    "load_dataset",
    "load_samples",
    "to_images",
    "write_predictions",
]

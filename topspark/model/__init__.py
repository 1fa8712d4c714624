"""A network as data: its parameters, presets, read-outs, files and export."""

from topspark.model.model import Model
from topspark.model.network import Network

__all__ = ["Model", "Network"]

"""A network as data: its parameters, presets, read-outs, files and export."""

from topspark.model.model import Model, Network

__all__ = ["Model", "Network"]

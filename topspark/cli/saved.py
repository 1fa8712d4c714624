"""The settings that a command may change in a saved model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from topspark.model import Model

timesteps = click.option(
    "--timesteps", type=int, help="Run at this T, with parameters and thetas rescaled."
)
assignments = click.option(
    "--set", "assignments", multiple=True, metavar="NAME=VALUE",
    help="Change weight_bits, prune or readout, with no new training. Repeatable.",
)  # fmt: skip


def changed(model: "Model", settings: Mapping[str, Any]) -> "Model":
    model = model.with_settings(**{k: v for k, v in settings.items() if k != "timesteps"})
    return model.at_timesteps(settings["timesteps"]) if "timesteps" in settings else model

"""The three files of a profile."""

import json
from pathlib import Path
from typing import Any

from topspark.data import Split
from topspark.errors import TopSparkError
from topspark.files import Kind, replacing, require_writable, resolved
from topspark.profile import plots
from topspark.profile.bottleneck import what_limits
from topspark.profile.document import FILE_NAME, FORMAT
from topspark.profile.session import Profile
from topspark.profile.tables import headline, tables
from topspark.profiling.perfetto import trace_events
from topspark.report.page import PAGE, Section, Table, write_page
from topspark.show.figures import spikes_figure, weights_figure

_SUMMARY = Kind.starting("a TopSpark profile", rb'\{\s*"format": "%b"' % FORMAT.encode())
_TRACE = Kind.starting("a TopSpark trace", rb'\{"traceEvents": \[(\]|\{"ph": "[MC]", "name": )')
OUTPUTS = {FILE_NAME: _SUMMARY, "trace.json": _TRACE, "report.html": PAGE}
_ROOFLINE = (
    "L1 counts every spike's row of 16-bit weights, and the weights that learning changes. The "
    "working set counts what must come from the level of memory that holds all the weights: on "
    "the CPU, each spiking input's row once in a window of steps. Weights that the CPU skips do "
    "not count. Loops that do nothing but read or add gave the ceilings, in this same run."
)


def prepare_folder(folder: Path) -> None:
    """Refuse, before any work, a folder in which a file of the user's would be replaced."""
    folder = resolved(folder)
    if folder.exists() and not folder.is_dir():
        raise TopSparkError(f"{folder} is a file. Give --out a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, kind in OUTPUTS.items():
        require_writable(folder / name, kind)


def write_profile(
    folder: Path, profile: Profile, document: dict[str, Any], ladder: Section | None
) -> None:
    summary, trace, page = (folder / name for name in OUTPUTS)
    events = trace_events(profile.tracks, profile.samples)
    for path, value, indent in ((trace, events, None), (summary, document, 2)):
        with replacing(path, OUTPUTS[path.name]) as scratch:
            scratch.write_text(json.dumps(value, indent=indent, allow_nan=False) + "\n")
    write_page(page, headline(profile), _sections(profile, document, ladder))


def _sections(profile: Profile, document: dict[str, Any], ladder: Section | None) -> list[Section]:
    runs, table = profile.runs, tables(profile).get
    facts = document["hardware"] | (document["sensor"] or {}) | document["versions"]
    roofline = plots.roofline_plot(runs)
    model = profile.workload.model
    blocks: dict[str, list[Any]] = {
        "": [what_limits(profile)],
        "Notes": document["notes"],
        "Runs": [plots.ladder_plot(runs), table("Runs")],
        **({ladder.heading: [*ladder.blocks]} if ladder else {}),
        "Where the time goes": [
            *(plots.breakdown_plot(runs), table("Kernels"), table("CPU stages, on one thread"))
        ],
        "Work per image": [table("Work per image")],
        "Roofline": [_ROOFLINE, roofline, table("Bytes moved")] if roofline else [],
        "Power and energy": [plots.power_plot(profile), table("Energy"), table("Metered windows")],
        "Learned weights": [weights_figure(model)],
        "Spikes, with learning off": [spikes_figure(model, Split(profile.workload.samples, None))],
        "Machine": [Table(["", ""], [[k, str(v)] for k, v in facts.items() if v is not None])],
    }
    return [
        Section(heading, [block for block in section if block is not None])
        for heading, section in blocks.items()
        if any(block is not None for block in section)
    ]

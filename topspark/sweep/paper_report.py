"""The paper's figures, drawn from the runs of `sweep --paper`, and its claims as Markdown."""

import re
from collections.abc import Iterable, Sequence

from matplotlib.figure import Figure

from topspark.report.page import Section, Table
from topspark.sweep import plots, scores
from topspark.sweep.paper import ABLATIONS
from topspark.sweep.scores import Setting

FIGURE_NAMES = ("accuracy", "sizes", "ablations", "cost", "trade-off")


def paper_figures(study: Sequence[Setting]) -> dict[str, Figure]:
    """By file name. The study's first run has the main data set and size."""
    dataset, neurons = study[0].fields["dataset"], study[0].fields["neurons"]
    plain = scores.having(study, set="")
    main = scores.having(plain, neurons=neurons)
    ablated = scores.having(main, scaling="direct", early_exit=False) + [
        s
        for s in scores.having(study, neurons=neurons)
        if s.run.assignments and s.run.assignments.items() <= ABLATIONS.items()
    ]
    timed = scores.having(plain, dataset=dataset, scaling="topspark", early_exit=False)
    traded = scores.having(main, dataset=dataset)
    others = [s for s in plain if s.fields["neurons"] != neurons]
    sizes = len({s.fields["neurons"] for s in others})

    figures = {}
    if main:
        figures["accuracy"] = plots.accuracy(_panels(main), "Accuracy against T (Figs. 2, 6, 9)")
    if others:
        figures["sizes"] = plots.accuracy(_panels(others), "Other sizes (Fig. 9)", min(sizes, 3))
    if ablated:
        title = "Direct reduction with one parameter changed (Fig. 7)"
        figures["ablations"] = plots.accuracy(_panels(ablated), title)
    if timed:
        figures["cost"] = plots.cost(timed, f"Latency and energy on {dataset} (Fig. 10)")
    if traded:
        figures["trade-off"] = plots.trade_off(_panels(traded), "Trade-offs (Fig. 11)")
    return figures


def markdown(sections: Sequence[Section]) -> str:
    parts = []
    for heading, blocks in sections:
        parts.append(f"### {_escaped(heading)}")
        for block in blocks:
            if isinstance(block, Table):
                lines = [block.header, ["---"] * len(block.header), *block.rows]
                parts.append("\n".join(map(_markdown_row, lines)))
            elif isinstance(block, str):
                parts.append(_escaped(block))
    return "\n\n".join(parts) + "\n"


def _markdown_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*<>\[\]|&$]", r"\\\g<0>", text)


def _panels(settings: Sequence[Setting]) -> plots.Panels:
    """A row of sizes for each data set and rule."""
    return {
        scores.described(panel[0], ["dataset", "rule", "neurons"]): panel
        for group in scores.grouped(settings, "dataset", "rule").values()
        for panel in scores.grouped(group, "neurons").values()
    }

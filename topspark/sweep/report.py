"""A sweep's results.csv and report.html, and the tables that the terminal shows too."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from topspark.data import csv_text
from topspark.files import Kind, replacing, require_writable
from topspark.report.page import PAGE, PLOT, Section, Table, write_page, write_png
from topspark.report.units import quantity, readable
from topspark.sweep import plots, scores
from topspark.sweep.claims import claims, percent
from topspark.sweep.paper_report import FIGURE_NAMES, markdown, paper_figures
from topspark.sweep.plan import Plan
from topspark.sweep.scores import Cost, Scored, Setting
from topspark.sweep.store import PHASES, Store, StoredRun

RESULTS = Kind.starting("a sweep's results", rb"dataset,preset,[^\n]*,key,error\s|\r?\n\Z")
CLAIMS = Kind.starting("a sweep's claims", rb"Timed on: ")
# Plots of release 0.1.0 bear no mark, and are known by the claims that were written with them.
STUDY_PLOT = Kind(PLOT.name, lambda p: PLOT.recognises(p) or p.with_name("claims.md").exists())
_METHOD = (
    "Accuracy is on test images, as the mean and standard deviation over seeds. Scores and the "
    "Pareto front use validation images, which touch neither weights nor labels. Latency and "
    "energy are shares of the baseline's. A modelled one is the ratio of counted operations."
)
_MEASURES = ("accuracy", "validation_accuracy", "silent_fraction", "dead_fraction", "mean_steps")


def require_report_writable(store: Store, plan: Plan) -> None:
    """Refuse, before any work, a folder in which a report would replace a file of the user's."""
    kinds = {"results.csv": RESULTS, "report.html": PAGE}
    if plan.paper or store.is_paper():
        kinds |= {"claims.md": CLAIMS} | {f"{name}.png": STUDY_PLOT for name in FIGURE_NAMES}
    if store.folder.exists():
        for name, kind in kinds.items():
            require_writable(store.folder / name, kind, {run.dataset for run in plan.runs})


def write_report(store: Store) -> list[dict[str, Any]]:
    """Write the files from what is stored, and return the rows of results.csv."""
    rows = store.stored_runs()
    settings = scores.settings_of(rows)
    records = _records(rows, settings)
    with replacing(store.folder / "results.csv", RESULTS) as scratch:
        cells = pd.DataFrame(records, dtype=object)
        cells = cells.map(lambda v: csv_text(readable(v)) if isinstance(v, str) else v)
        cells.to_csv(scratch, index=False)

    hardware = sorted({name for setting in settings for name in setting.timings})
    timed_on = f"Timed on: {'; '.join(hardware) or 'nothing yet'}."
    sections = [Section("Method", [_METHOD, timed_on])]
    if failures := [[" ".join(r.run.arguments), r.outcome.error] for r in rows if r.outcome.error]:
        sections.append(Section("Failed runs", [Table(["run", "error"], failures)]))
    # Other presets and data, added to the folder later, show in the tables.
    study = scores.having(settings, preset="paper") if store.is_paper() else []
    sections += (found := claims(study) if study else [])
    figures = paper_figures(study) if study else _grid_figures(settings)
    for name, figure in figures.items():
        sections.append(Section(str(figure.get_label()), [figure]))
        if study:
            write_png(store.folder / f"{name}.png", figure, STUDY_PLOT)
    if study:
        with replacing(store.folder / "claims.md", CLAIMS) as scratch:
            scratch.write_text(f"{timed_on}\n\n{markdown(found)}", "utf-8")
    for family in scores.families(settings).values():
        note = scores.baseline_note(scores.baseline_of(family))
        sections.append(Section(family_title(family), [note, family_table(family)]))
    write_page(store.folder / "report.html", "TopSpark sweep", sections)
    return records


def family_title(family: Sequence[Setting]) -> str:
    return scores.described(family[0], ["dataset", "neurons", "rule"])


def family_table(family: Sequence[Setting]) -> Table:
    names = [*scores.varying(family, "timesteps"), "timesteps"]
    return scored_table(scores.all_normalised(family, "infer"), names)


def scored_table(scored: Sequence[Scored], names: Sequence[str]) -> Table:
    if "set" not in names and any(one.setting.run.has_formula() for one in scored):
        names = ["set", *names]
    rows = [
        [
            scores.described(setting, names),
            str(len(setting.rows)),
            f"{100 * setting.validation_accuracy:.1f}",
            percent(setting),
            _cost_cell(latency, "s"),
            _cost_cell(energy, "J"),
            quantity(setting.footprint_bytes, "B"),
        ]
        for setting, latency, energy in scored
    ]
    header = ["setting", "seeds", "validation %", "test %", "latency", "energy", "memory"]
    return Table(header, rows)


def _cost_cell(cost: Cost, unit: str) -> str:
    if cost.per_image is None:
        return f"{cost.ratio:.3f} (modelled)"
    source = "" if cost.source == "measured" else f", {cost.source}"
    return f"{cost.ratio:.3f} ({quantity(cost.per_image, unit)}{source})"


def _grid_figures(settings: Sequence[Setting]) -> dict[str, Figure]:
    if not settings:
        return {}
    panels = {family_title(family): family for family in scores.families(settings).values()}
    return {
        "accuracy": plots.accuracy(panels, "Accuracy against T"),
        "cost": plots.cost(settings, "Latency and energy"),
        "trade-off": plots.trade_off(panels, "Trade-off scores and the Pareto front"),
    }


def _records(rows: Sequence[StoredRun], settings: Sequence[Setting]) -> list[dict[str, Any]]:
    costs: dict[object, dict[str, Any]] = {}
    for family in scores.families(settings).values():
        baseline = scores.baseline_of(family)
        costs |= {setting.run.setting(): _cost_columns(setting, baseline) for setting in family}
    blank = dict.fromkeys(next(iter(costs.values()), ()))
    return [
        run.fields()
        | {"seed": run.parameters["seed"]}
        | {name: vars(outcome)[name] for name in _MEASURES}
        | (blank if outcome.error else costs[run.setting()])
        | {"footprint_bytes": outcome.footprint_bytes}
        | {"state_sha256": outcome.state_sha256, "key": run.key, "error": outcome.error}
        for run, outcome in rows
    ]


def _cost_columns(setting: Setting, baseline: Setting) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    where = scores.shared_hardware(setting, baseline) or next(iter(setting.timings), None)
    timing = setting.timings[where] if where else None
    for phase in PHASES:
        _, latency, energy = scores.normalised(setting, baseline, phase)
        columns |= {
            f"{phase}_operations": setting.operations(phase),
            f"{phase}_seconds": timing.seconds[phase] if timing else None,
            f"{phase}_joules": timing.joules[phase] if timing else None,
            f"{phase}_latency_ratio": latency.ratio,
            f"{phase}_energy_ratio": energy.ratio,
        }
    return columns | {
        "latency_source": latency.source,
        "energy_source": energy.source,
        "baseline_timesteps": baseline.fields["timesteps"],
        "hardware": where,
    }

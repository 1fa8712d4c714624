"""What the paper claims, beside what `sweep --paper` found."""

import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from topspark.report.page import Section, Table
from topspark.sweep import scores
from topspark.sweep.paper import ABLATIONS, BASELINE_TIMESTEPS, SENSITIVITY, SENSITIVITY_TIMESTEPS
from topspark.sweep.scores import Setting
from topspark.sweep.store import PHASES

# The paper's section V, for MNIST and N=400. By rule, scaling and T: accuracy in percent.
_ACCURACIES = {
    ("stdp1", "topspark", 30): 86,
    ("stdp1", "topspark", 10): 77,
    ("stdp1", "direct", 50): 85,
    ("stdp1", "direct", 10): 52,
    ("stdp2", "topspark", 100): 90,
    ("stdp2", "topspark", 10): 75,
    ("stdp2", "direct", 150): 90,
    ("stdp2", "direct", 10): 14,
}
# It gives no baseline, only that these are within 2 points of it.
_NEAR_BASELINE = {"stdp1": 86, "stdp2": 90}
# The least T within 2 points of the baseline, and its gain in training and in inference latency.
_GAINS = {
    ("stdp1", "topspark"): (30, 10.8, 10.9),
    ("stdp1", "direct"): (50, 3.9, 4.2),
    ("stdp2", "topspark"): (100, 2.5, 3.5),
    ("stdp2", "direct"): (150, 2.3, 2.3),
}
_MEAN_GAINS = {
    "latency": (3.9, PHASES),
    "energy, training": (3.5, ("train",)),
    "energy, inference": (3.3, ("infer",)),
}
_ABLATION_CLAIMS = {
    "v_threshold": "beats direct reduction at most T",
    "refractory": "helps at small T, hurts at large T",
    "theta_plus": "loses much accuracy",
}
_POINTS = 2.0
_GAIN_TOLERANCE = 0.2


def claims(study: Sequence[Setting]) -> list[Section]:
    """The study's first run has the main data set and size."""
    study, first = scores.having(study, early_exit=False), study[0].fields
    main = scores.having(study, dataset=first["dataset"], neurons=first["neurons"])
    plain = scores.having(main, set="")
    rows = [*_accuracy_claims(plain), *_gain_claims(plain)]
    rows += [*_mean_gain_claims(scores.having(study, set="")), *_ablation_claims(main)]
    introduction = (
        f"The paper's figures are for MNIST and N=400; ours are for {first['dataset']} and "
        f"N={first['neurons']}. Accuracy is in percent on test images, as the mean and standard "
        f"deviation over seeds. To agree is to be within {_POINTS:g} points, or within "
        f"{_GAIN_TOLERANCE:.0%} of a gain. The least T is chosen on validation images."
    )
    return [
        Section("Claims", [introduction, Table(["claim", "paper", "ours", "verdict"], rows)]),
        Section("Sensitivity to what the paper leaves open", [_sensitivity(main)]),
    ]


def percent(setting: Setting | None) -> str:
    if setting is None or setting.accuracy is None:
        return "-"
    spread = "" if setting.spread is None else f" \N{PLUS-MINUS SIGN} {100 * setting.spread:.1f}"
    return f"{100 * setting.accuracy:.1f}{spread}"


def _least_timesteps(family: Sequence[Setting], scaling: str) -> tuple[Setting, Setting] | None:
    """The shortest setting within 2 points of the baseline, and the baseline."""
    baseline = _one(family, timesteps=BASELINE_TIMESTEPS)
    if baseline is None:
        return None
    needed = baseline.validation_accuracy - _POINTS / 100
    near = [s for s in scores.having(family, scaling=scaling) if s.validation_accuracy >= needed]
    return min(near, key=lambda s: s.fields["timesteps"], default=baseline), baseline


def _one(settings: Sequence[Setting], **fields: Any) -> Setting | None:
    return next(iter(scores.having(settings, **fields)), None)


def _verdict(ours: float, theirs: float, tolerance: float) -> str:
    if abs(ours - theirs) <= tolerance:
        return "agrees"
    return f"disagrees: ours is {'higher' if ours > theirs else 'lower'}"


def _accuracy_claims(plain: Sequence[Setting]) -> Iterator[list[str]]:
    baselines = {(r, "topspark", BASELINE_TIMESTEPS): v for r, v in _NEAR_BASELINE.items()}
    for claim, theirs in sorted((baselines | _ACCURACIES).items(), key=lambda item: item[0][0]):
        rule, scaling, timesteps = claim
        ours = _one(plain, rule=rule, scaling=scaling, timesteps=timesteps)
        if ours and ours.accuracy is not None:
            kind, paper = scaling, str(theirs)
            if claim in baselines:
                kind, paper = "baseline", f"within 2 of {theirs}"
            verdict = _verdict(100 * ours.accuracy, theirs, _POINTS)
            yield [f"accuracy: {rule}, {kind}, T={timesteps}", paper, percent(ours), verdict]


def _gain_claims(plain: Sequence[Setting]) -> Iterator[list[str]]:
    for (rule, scaling), (their_timesteps, *their_gains) in _GAINS.items():
        if not (found := _least_timesteps(scores.having(plain, rule=rule), scaling)):
            continue
        least, baseline = found
        timesteps = least.fields["timesteps"]
        theirs, ours = (
            f"T={t}, {BASELINE_TIMESTEPS / t:.1f}x fewer steps"
            for t in (their_timesteps, timesteps)
        )
        ours += f" ({percent(least)} against {percent(baseline)})"
        verdict = _verdict(1 / timesteps, 1 / their_timesteps, 0)
        yield [f"gain in steps within 2 points: {rule}, {scaling}", theirs, ours, verdict]
        for phase, name, gain in zip(PHASES, ("training", "inference"), their_gains, strict=True):
            cost = scores.normalised(least, baseline, phase).latency
            yield _gain_row(f"its gain in {name} time: {rule}, {scaling}", gain, [cost])


def _mean_gain_claims(plain: Sequence[Setting]) -> Iterator[list[str]]:
    pairs = [_least_timesteps(family, "topspark") for family in scores.families(plain).values()]
    for name, (gain, phases) in _MEAN_GAINS.items():
        scored = [scores.normalised(*pair, phase) for pair in pairs if pair for phase in phases]
        if costs := [one.latency if name == "latency" else one.energy for one in scored]:
            yield _gain_row(f"mean gain over sizes, rules and data sets: {name}", gain, costs)


def _gain_row(claim: str, theirs: float, costs: Sequence[scores.Cost]) -> list[str]:
    gain = statistics.fmean(1 / cost.ratio for cost in costs)
    sources = ", ".join(sorted({cost.source for cost in costs}))
    verdict = _verdict(gain, theirs, _GAIN_TOLERANCE * theirs)
    return [claim, f"{theirs}x", f"{gain:.1f}x ({sources})", verdict]


def _ablation_claims(main: Sequence[Setting]) -> Iterator[list[str]]:
    for (rule,), settings in scores.grouped(scores.having(main, scaling="direct"), "rule").items():
        for name, value in ABLATIONS.items():
            gains = {}
            for ablated in (s for s in settings if s.run.assignments == {name: value}):
                direct = _one(settings, set="", timesteps=ablated.fields["timesteps"])
                if direct and direct.accuracy is not None and ablated.accuracy is not None:
                    gains[ablated.fields["timesteps"]] = 100 * (ablated.accuracy - direct.accuracy)
            if gains:
                ours = ", ".join(f"{gains[t]:+.1f} at T={t}" for t in sorted(gains))
                verdict = "agrees" if _ablation_holds(name, gains) else "disagrees"
                claim = f"points over direct: {rule}, {name}={value:g}"
                yield [claim, _ABLATION_CLAIMS[name], ours, verdict]


def _ablation_holds(name: str, gains: dict[int, float]) -> bool:
    typical = statistics.median(gains.values())
    if name == "refractory":
        return gains[min(gains)] > _POINTS and gains[max(gains)] < 0
    return typical > 0 if name == "v_threshold" else typical < -_POINTS


def _sensitivity(main: Sequence[Setting]) -> Table:
    *reduced, _ = SENSITIVITY_TIMESTEPS
    columns = {"baseline": ("topspark", BASELINE_TIMESTEPS)}
    columns |= {f"{s} T={t}": (s, t) for t in reduced for s in ("direct", "topspark")}
    rows = []
    for name, values in SENSITIVITY.items():
        for value in values:
            if varied := [s for s in main if s.run.assignments == {name: value}]:
                cells = [percent(_one(varied, scaling=s, timesteps=t)) for s, t in columns.values()]
                rows.append([f"{varied[0].fields['rule']}, {name}={value:,.0f}", *cells])
    return Table(["test accuracy, one seed", *columns], rows)

"""Runs one case on several back ends, and compares everything they compute, bit for bit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from topspark.backends.availability import missing_backends, simulating
from topspark.backends.compute import Compute
from topspark.backends.protocol import Backend, Trace
from topspark.data import Dataset, from_arrays
from topspark.data.arrays import Array
from topspark.errors import KernelFault
from topspark.model import Model, Network
from topspark.model.local import picture_shape
from topspark.model.parameters import CHOICES, Parameters
from topspark.model.presets import preset_parameters
from topspark.model.readout import ClassStatistics
from topspark.names import CUDA_BACKENDS, PRESETS, VARIANTS
from topspark.profiling.timer import KernelTime


class Case(NamedTuple):
    """The images are learned, then labelled with, then tested with and without early exit."""

    networks: list[Network]
    images: Array
    labels: Array
    classes: int


@dataclass(frozen=True)
class Check:
    case: str
    backend: str
    variant: str
    spikes: int  # With none, agreement would prove little.
    differences: list[str]
    kernels: list[KernelTime]  # With every step recorded, so slower than in use.


def case_from(dataset: Dataset, parameters: list[Parameters], images: int) -> Case:
    shown = dataset.train.first(images)
    assert shown.labels is not None
    networks = [Model.untrained(dataset, p).network() for p in parameters]
    return Case(networks, shown.images, shown.labels, len(dataset.info.classes))


def observe(backend: Backend, case: Case) -> dict[str, Array]:
    """Everything that the back end computes for the case, by name."""
    engine, count = backend.load(case.networks), len(case.images)
    network = case.networks[0]
    parameters, inputs = network.parameters, network.weights.shape[1]
    shape = (count * network.group_count, parameters.timesteps, parameters.neurons, inputs)

    learning = Trace.blank(*shape, potentials=True, traces=True)
    orders = np.stack([np.roll(np.arange(count), k) for k in range(len(case.networks))])
    engine.train(case.images, orders, 1000, learning)
    seen = {f"training {name}": array for name, array in learning._asdict().items()}
    seen["weights"] = np.stack([network.weights for network in engine.networks()])
    seen["thetas"] = np.stack([network.thetas for network in engine.networks()])

    seen["class totals"] = totals = engine.label(case.images, case.labels, case.classes)
    statistics = ClassStatistics(totals * 1.0, np.bincount(case.labels, None, case.classes) * 1.0)
    # Back ends see only a table of votes, and one that needs no training serves as well.
    kind = "evidence" if parameters.readout == "learned" else parameters.readout
    readout = statistics.readout(kind)
    early = readout._replace(exit_lead=float(np.max(readout.votes / readout.divisors)) / 2)
    for stage, rule in (("inference", readout), ("early exit", early)):
        trace = Trace.blank(*shape, potentials=True, traces=False)
        responses = engine.infer(case.images, rule, trace)
        seen |= {f"{stage} {name}": array for name, array in responses._asdict().items()}
        seen |= {f"{stage} winners": trace.winners, f"{stage} potentials": trace.potentials}
    return seen


def differences(expected: dict[str, Array], actual: dict[str, Array]) -> list[str]:
    """Compare bits, not values: a NaN must not pass, and neither must -0 for 0."""
    found = []
    for name, wanted in expected.items():
        got = actual[name]
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            found.append(f"{name}: {got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}")
        elif len(wrong := np.argwhere(got.view(bits := f"u{got.itemsize}") != wanted.view(bits))):
            at = tuple(wrong[0].tolist())
            found.append(f"{name}: {len(wrong)} differ, first at {at}: {got[at]}, not {wanted[at]}")
    return found


def runnable_backends(chosen: Compute) -> tuple[list[Compute], list[str]]:
    """Those to set against one CPU thread, and why any others are left out.

    The CUDA kernels run on the card if there is one, and otherwise on the emulator.
    """
    missing = missing_backends()
    cuda = next((name for name in CUDA_BACKENDS if name not in missing), None)
    if chosen.backend == "auto" and chosen.variant:
        chosen = replace(chosen, backend=cuda or "emulator")
    if chosen.backend in CUDA_BACKENDS and not chosen.variant:
        return [replace(chosen, variant=variant) for variant in VARIANTS], []
    if chosen.backend != "auto":
        return [chosen], []
    found = [Compute("cpu", threads=3, batch_size=2)]
    found += [Compute("torch")] * ("torch" not in missing)
    found += [Compute(cuda, variant) for variant in VARIANTS] if cuda else []
    return found, [missing[name] for name in ("torch", "emulator" * (not cuda)) if name in missing]


def cuda_coverage(computes: list[Compute]) -> str:
    """One line on how far the CUDA kernels were checked."""
    backends = {compute.backend for compute in computes}
    if "emulator" in backends:
        return "The compiled CUDA kernels ran on the emulator, not on a GPU."
    if "cuda" not in backends:
        return "The CUDA kernels were NOT checked."
    if simulating():
        return "The CUDA kernels ran as Python in Numba's simulator, at a tiny size."
    return "The CUDA kernels ran on the GPU."


def standard_cases(
    dataset: Dataset, preset: str | None, images: int, **settings: Any
) -> dict[str, Case]:
    """Every preset that suits the data, under both rules, unless the arguments name one."""
    if simulating():
        # A few of the pixels, and strong weights so that so few still cause spikes.
        pixels = np.asarray(dataset.train.images[:100])
        brightest = np.argsort(pixels.sum(0), kind="stable")[-9:]
        few = pixels[:, brightest].reshape(-1, 3, 3)
        dataset = from_arrays(few, np.arange(len(pixels)) % 2, hold_out=False, coding="shared")
        tiny = {"neurons": 11, "timesteps": 8, "max_rate": 700, "weight_norm": 2.5}
        images, settings = min(images, 3), tiny | settings
    rules = [settings.pop("rule")] if "rule" in settings else CHOICES["rule"]
    presets = {name: settings for name in ([preset] if preset else PRESETS) if name != "local"}
    if preset == "local" or (not preset and dataset.info.picture_shape and not dataset.info.coding):
        # Four small groups, as the emulator and PyTorch take minutes over the preset's own.
        height, width, _ = picture_shape(dataset.info)
        small = {"patch": max(height, width) // 2 + 1, "stride": max(height, width), "neurons": 70}
        presets["local"] = settings if "patch" in settings else small | settings
    return {
        f"{name} {rule}": case_from(
            dataset, [preset_parameters(dataset, name, rule=rule, **own)], images
        )
        for name, own in presets.items()
        for rule in rules
    }


def verify(cases: dict[str, Case], computes: list[Compute]) -> Iterator[Check]:
    for name, case in cases.items():
        expected = observe(Compute("cpu", threads=1).open(), case)
        spikes = sum(int((seen >= 0).sum()) for key, seen in expected.items() if "winners" in key)
        for compute in computes:
            backend = compute.open()
            try:
                found = differences(expected, observe(backend, case))
            except KernelFault as fault:
                found = [str(fault)]
            yield Check(name, backend.name, backend.variant, spikes, found, backend.timer.totals())

"""Times a trained network in GeNN's CPU back end, on one core, and prints a JSON line.

Encoding is timed; building and compiling are not. The model is written for speed. Output neurons
have no threshold code, so their loop is vectorised, and a reduction elects the one furthest over
its threshold. Only an image's non-black pixels get an input neuron, and only the neurons that
fired are normalised.
"""

import ctypes
import math
import os
import platform
import subprocess
import tempfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from string import Template
from types import SimpleNamespace
from typing import Any

import numpy as np
import pygenn
from peer_case import print_result, read_case, window_rate

# GeNN adds -O3 and -ffast-math. It has no other way to take flags than with the compiler's name.
_COMPILER = "g++ -march=native -funroll-loops --param vect-max-version-for-alias-checks=100"
_WIDEST_VECTORS = " -mprefer-vector-width=512"
_WINDOW = 32  # Steps whose input spikes are drawn at once, as the bits of `spikes`.
_NEURON_STEPS_PER_CALL = 2_000_000

# GeNN delivers a spike one step late, so at time t inputs take step t and outputs step t - 1.
_INPUT_FIRES = "t < $timesteps && (spikes & (1u << ((int)t % $window))) != 0u"
_INPUT_FIRED = "earlier[id] = latest[id]; latest[id] = (int)t;"
_SYNAPSE = "const int k = row + (int)id_post; const scalar w = weights[k]; addToPost(w);"
_DEPRESS = "const scalar x = traces[id_post]; if (x > 0.0f) weights[k] = w - $depression * x * w;"
_OUTPUT = """
    const int inhibited = (winner[0] >= 0) & (($refractory > 0) | (winner[0] != (int)id));
    const scalar drive = Isyn - (inhibited ? $inhibition : 0.0f);
    v = (v - $v_rest) * $v_decay + $v_rest + (t > deaf_until ? drive : 0.0f);
    const scalar margin = v - $v_threshold - thetas[id];
    const int over = margin >= 0.0f;
    ballot = over ? (int)(margin * $ranks_per_volt) * $stride + ($stride - (int)id) : 0;
    deaf_until = over ? t + $refractory : deaf_until;
    v = over ? $v_reset : v;
"""
_LIST_PIXELS = """
    const int first = (shown[0] % $images) * $inputs;
    int count = 0;
    for (int i = 0; i < $inputs; i++) { pixels[count] = i; count += images[first + i] != 0; }
    for (int k = 0; k < $slots; k++) {
        const scalar chance = fmin(images[first + pixels[k]] * $chance_per_level, 1.0f);
        limits[k] = k < count ? (int)(chance * 16777216.0f) : 0;
        latest[k] = -1;
    }
    shown[0]++; lit[0] = count; learned[0] = 0; winner[0] = -1;
"""
_RESET = "v = $v_rest; deaf_until = -1.0f;"
_DECAY_THETA = "thetas[id] *= $theta_decay;"
# A hash of the image, the input and the time seeds a linear congruential generator. GeNN's
# language has no right shift.
_SEED = """
    row = pixels[id] * $neurons;
    const int limit = limits[id];
    uint32_t h = ((uint32_t)shown[0] * 2654435761u + (uint32_t)t) * 40503u + id;
    h = (h ^ (h / 65536u)) * 2246822507u; h = (h ^ (h / 8192u)) * 3266489909u; h ^= h / 65536u;
    uint32_t drawn = 0u;
"""
_DRAW = "h = h * 1664525u + 1013904223u; drawn |= (int)(h / 256u) < limit ? {}u : 0u;\n"
_FIRE = """
    const int j = best > 0 ? $stride - 1 - (best - 1) % $stride : -1;
    winner[0] = j; fired[0] += j >= 0;
"""
_POTENTIATE = """
    if (j >= 0) {
        if (traces[j] == 0.0f) { learners[learned[0]] = j; learned[0]++; }
        traces[j] = 1.0f; thetas[j] += $theta_plus;
        const int step = (int)t - 1;
        for (int k = 0; k < lit[0]; k++) {
            const int last = latest[k] <= step ? latest[k] : earlier[k];
            if (last >= 0) {
                const int i = pixels[k] * $neurons + j;
                weights[i] += $potentiation * decays[step - last] * (1.0f - weights[i]);
            }
        }
    }
    for (int k = 0; k < learned[0]; k++) {
        traces[learners[k]] = fmax(traces[learners[k]] * $x_decay, 1e-20f);
    }
"""
_NORMALISE = """
    for (int k = 0; k < learned[0]; k++) {
        const int j = learners[k];
        scalar total = 0.0f;
        for (int i = 0; i < $inputs; i++) total += weights[i * $neurons + j];
        const scalar factor = $weight_norm / total;
        for (int i = 0; i < $inputs; i++) {
            weights[i * $neurons + j] = fmin(weights[i * $neurons + j] * factor, 1.0f);
        }
        traces[j] = 0.0f;
    }
"""
# A call from Python for each step would take longer than the step.
_DRIVER = """
#include "definitions.h"
extern "C" void present(int images) {
    while (images--) {
        updateBegin(0);
        for (int t = 0; t <= $timesteps; t++) {
            if (t % $window == 0 && t < $timesteps) updateEncode(t);
            stepTime(t, 0);
            if (t) { updateElect(t); updateFire(t); }
        }
        updateEnd(0);
    }
}
"""
# GeNN cannot load an array that no code uses.
_FOR_LEARNING = ("earlier", "learners", "decays", "traces")
_C_TYPES = {"float32": "scalar*", "int32": "int*", "uint8": "uint8_t*"}


def constants(case: SimpleNamespace) -> dict[str, str]:
    """What the code above names with a dollar sign, as literals."""
    p, (neurons, inputs) = case.p, case.weights.shape
    stride = 1 << (neurons - 1).bit_length()
    values = vars(p) | {
        "inputs": inputs,
        "images": len(case.images),
        "slots": max(1, int(np.count_nonzero(case.images, axis=1).max())),
        "window": _WINDOW,
        # A ballot is the margin's rank and then the index, in 31 bits. No step adds more than
        # the sum of a neuron's weights.
        "stride": stride,
        "ranks_per_volt": 2**30 / stride / (p.weight_norm + abs(p.v_rest - p.v_threshold)),
        "chance_per_level": p.max_rate / 1000 / 255,
        "v_decay": math.exp(-1 / p.tau_membrane),
        "x_decay": math.exp(-1 / p.tau_trace),
        "theta_decay": math.exp(-p.timesteps / p.tau_theta),
    }
    return {k: f"({v:.9e}f)" if type(v) is float else str(v) for k, v in values.items()}


def build(case: SimpleNamespace, literals: dict[str, str]) -> tuple[Any, Any]:
    """Return the model, and the population of one that owns the counters."""
    p, neurons, slots = case.p, len(case.weights), int(literals["slots"])

    def code(always: str, learning: str = "") -> str:
        return Template(always + learning * (case.mode == "train")).substitute(literals)

    def zeros(size: int, *names: str) -> dict[str, Any]:
        return {name: np.zeros(size, np.int32) for name in names}

    def declared(arrays: dict[str, Any]) -> list[tuple[str, str]]:
        used = [name for name in arrays if case.mode == "train" or name not in _FOR_LEARNING]
        return [(name, _C_TYPES[arrays[name].dtype.name]) for name in used]

    model = pygenn.GeNNModel("float", "peer", backend="single_threaded_cpu", optimize_code=True)
    model.dt = 1.0
    # State that custom updates index freely is held in arrays (extra global parameters).
    shared: dict[tuple[str, str], Any] = {}

    def share(owner: Any, arrays: dict[str, Any], reference: Callable[..., Any]) -> None:
        for name, kind in declared(arrays):
            owner.extra_global_params[name].set_init_values(arrays[name])
            shared[name, kind] = reference(owner, name)

    def population(name: str, size: int, variables: list, arrays: dict, **snippets: str) -> Any:
        kind = pygenn.create_neuron_model(
            name, vars=variables, extra_global_params=declared(arrays), **snippets
        )
        group = model.add_neuron_population(name, size, kind, {}, {v[0]: 0 for v in variables})
        share(group, arrays, pygenn.create_egp_ref)
        return group

    def update(group: str, over: Any, variables: list, text: str, results: tuple = ()) -> Any:
        name = f"{group}_{over.name}"
        kind = pygenn.create_custom_update_model(
            name, vars=list(results), var_refs=variables, extra_global_param_refs=list(shared),
            update_code=text,
        )  # fmt: skip
        references = {v[0]: pygenn.create_var_ref(over, v[0]) for v in variables}
        arrays = {array: reference for (array, _), reference in shared.items()}
        initial = {v[0]: 0 for v in results}
        return model.add_custom_update(name, group, kind, {}, initial, references, arrays)

    encoded = [("spikes", "uint32_t"), ("row", "int")]
    inputs = population(
        "inputs",
        slots,
        [(*variable, pygenn.VarAccess.READ_ONLY) for variable in encoded],
        zeros(slots, "latest", "earlier"),
        threshold_condition_code=code(_INPUT_FIRES),
        reset_code=code("", _INPUT_FIRED),
    )
    state = [("v", "scalar"), ("deaf_until", "scalar")]
    arrays = {"thetas": case.thetas, **zeros(1, "winner")}
    outputs = population(
        "outputs", neurons, [*state, ("ballot", "int")], arrays, sim_code=code(_OUTPUT)
    )
    arrays = zeros(1, "shown", "lit", "learned", "fired") | zeros(slots + 1, "pixels", "limits")
    arrays |= zeros(neurons, "learners") | {"images": case.images.ravel()}
    arrays["decays"] = np.exp(-np.arange(p.timesteps) / p.tau_trace).astype(np.float32)
    control = population("control", 1, unused := [("unused", "int")], arrays)

    arrays = {"weights": case.weights.T.ravel(), "traces": np.zeros(neurons, np.float32)}
    rule = pygenn.create_weight_update_model(
        "stdp",
        extra_global_params=declared(arrays),
        pre_neuron_var_refs=[("row", "int", pygenn.VarAccessMode.READ_ONLY)],
        pre_spike_syn_code=code(_SYNAPSE, _DEPRESS),
    )
    rows = {"row": pygenn.create_var_ref(inputs, "row")}
    plastic = pygenn.init_weight_update(rule, pre_var_refs=rows)
    current = pygenn.init_postsynaptic("DeltaCurr")
    synapses = model.add_synapse_population("synapses", "DENSE", inputs, outputs, plastic, current)
    share(synapses, arrays, pygenn.create_wu_egp_ref)

    read_only = pygenn.VarAccessMode.READ_ONLY
    draws = "".join(_DRAW.format(1 << step) for step in range(min(p.timesteps, _WINDOW)))
    update("Begin", control, unused, code(_LIST_PIXELS))
    update("Begin", outputs, state, code(_RESET, _DECAY_THETA))
    update("Encode", inputs, encoded, code(f"{_SEED}{draws}spikes = drawn;"))
    best = ("best", "int", pygenn.CustomUpdateVarAccess.REDUCE_NEURON_MAX)
    election = update("Elect", outputs, [("ballot", "int", read_only)], "best = ballot;", (best,))
    update("Fire", election, [("best", "int", read_only)], code(_FIRE, _POTENTIATE))
    update("End", control, unused, code("", _NORMALISE))
    return model, control


def compiled(model: Any, literals: dict[str, str], folder: str) -> Callable[[int], None]:
    """A function that presents so many images."""
    compiler = os.environ["CXX"] = _COMPILER + _WIDEST_VECTORS * (platform.machine() == "x86_64")
    model.build(folder)
    model.load()
    generated = Path(folder, f"{model.name}_CODE")
    (generated / "driver.cc").write_text(Template(_DRIVER).substitute(literals))
    command = [*compiler.split(), "-O2", "-shared", "-fPIC", "driver.cc", "-o", "driver.so"]
    subprocess.run([*command, "-L.", "-lrunner", "-Wl,-rpath,$ORIGIN"], cwd=generated, check=True)
    return ctypes.CDLL(str(generated / "driver.so")).present


def main() -> None:
    case = read_case(__doc__)
    literals = constants(case)
    model, control = build(case, literals)
    images = max(1, _NEURON_STEPS_PER_CALL // (len(case.weights) * case.p.timesteps))
    with tempfile.TemporaryDirectory() as folder:
        present = compiled(model, literals, folder)
        present(images)  # Warms up.
        rates = [window_rate(present, images, case.seconds) for _ in range(case.windows)]
    fired, shown = (int(control.extra_global_params[name].view[0]) for name in ("fired", "shown"))
    print_result(metadata.version("pygenn"), rates, fired / shown, "CPU back end, float32")


if __name__ == "__main__":
    main()

"""Times a trained network in Brian2's C++ standalone mode, on one core, and prints a JSON line.

Encoding is timed; building and compiling are not. Of the neurons over their thresholds the first
fires, not the furthest over, and all are normalised after an image, not only those that learned.
"""

import math
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import brian2 as b2
import numpy as np
from peer_case import print_result, read_case

# Called once an image. It writes down each window's rate, and ends the run after the last.
_CLOCK = """
double count_image(double seconds, double windows) {
    static auto start = std::chrono::steady_clock::now();
    static long images = -1, written = 0;
    const auto now = std::chrono::steady_clock::now();
    const double spent = std::chrono::duration<double>(now - start).count();
    if (++images > 0 && spent >= seconds) {
        std::ofstream("windows.txt", std::ios::app) << images << " " << spent << "\\n";
        start = std::chrono::steady_clock::now();
        images = 0;
        if (++written >= windows) Network::_globally_stopped = true;
    }
    return 1;
}
"""
# Brian2 has no way to say that only one neuron fires in a step.
_ELECTION = """
inline int wins(double margin, double time) {
    static double taken = -1;
    if (margin < 0 || time == taken) return 0;
    taken = time;
    return 1;
}
"""
_MOST_IMAGES = 10**9


@b2.implementation("cpp", _CLOCK, headers=["<chrono>", "<fstream>", '"network.h"'])
@b2.check_units(seconds=1, windows=1, result=1)
def count_image(seconds: float, windows: float) -> float:
    raise NotImplementedError("only the compiled program calls this")


@b2.implementation("cpp", _ELECTION)
@b2.check_units(margin=1, time=b2.second, result=1)
def wins(margin: float, time: float) -> float:
    raise NotImplementedError("only the compiled program calls this")


def build(case: SimpleNamespace, per_image: Any) -> tuple[list[Any], Any]:
    """Return the network's parts, and its neurons."""
    train, (count, inputs) = case.mode == "train", case.weights.shape

    def learning(code: str) -> str:
        return code if train else ""

    # Traces are kept per neuron and not per synapse, and black pixels draw no random number.
    pixels = b2.NeuronGroup(
        inputs, "p : 1\nx : 1", threshold="p > 0 and rand() < p", reset=learning("x = 1")
    )
    pixels.run_regularly("p = chances(t % cycle, i)\nx = 0", clock=per_image, when="start")
    # One shared flag carries the inhibition, in place of N x N synapses.
    pool = b2.NeuronGroup(1, "active : 1\nclock_calls : 1")
    pool.run_regularly(
        "active = 0\nclock_calls += count_image(window_seconds, windows)",
        clock=per_image,
        when="start",
    )
    pool.run_regularly("active = 0", when="after_groups")
    variables = ("v", "drive", "deaf", "fired", "theta", "x", "total")
    neurons = b2.NeuronGroup(
        count,
        "".join(f"{name} : 1\n" for name in variables) + "active : 1 (linked)",
        threshold="wins(v - v_threshold - theta, t) > 0",
        reset="v = v_reset\ndeaf = refractory\nfired = 1"
        + learning("\nx = 1\ntheta += theta_plus"),
    )
    neurons.active = b2.linked_var(pool, "active")
    neurons.theta = case.thetas
    neurons.run_regularly(
        "v = v_rest\ndeaf = 0\nx = 0" + learning("\ntheta *= theta_decay"),
        clock=per_image,
        when="start",
    )
    neurons.run_regularly(
        # Those that crossed in the last step and did not win are reset now.
        "lost = int(v >= v_threshold + theta)\n"
        "v += lost * (v_reset - v)\ndeaf += lost * (refractory - deaf)\n"
        "v = (v - v_rest) * v_decay + v_rest"
        " + (drive - inhibition * active * (1 - fired)) * int(deaf <= 0)\n"
        "drive = 0\nfired = 0\ndeaf -= 1" + learning("\nx *= x_decay"),
        when="groups",
    )
    lateral = b2.Synapses(neurons, pool, on_pre="active_post = 1")
    lateral.connect()

    forward = b2.Synapses(
        pixels,
        neurons,
        "w : 1" + learning("\ntotal_post = w : 1 (summed)"),
        on_pre="drive_post += w" + learning("\nw -= depression * x_post * w"),
        on_post=learning("w += potentiation * x_pre * (1 - w)") or None,
    )
    forward.connect()
    forward.w = case.weights.T.ravel()
    # An input spike reaches the neurons within its own step, as ours do.
    early = [pixels.thresholder["spike"], forward.pre]
    if train:
        early += [pixels.run_regularly("x *= x_decay"), pixels.resetter["spike"]]
        # Brian2 has no public way to sum less often than every step.
        summing = forward.summed_updaters["total_post"]
        summing._clock, summing.when, summing.order = per_image, "start", -1
        forward.run_regularly("w *= weight_norm / total_post", clock=per_image, when="start")
    for order, part in enumerate(early):
        part.when, part.order = "before_groups", order
    return [pixels, pool, neurons, lateral, forward], neurons


def main() -> None:
    case = read_case(__doc__)
    p = case.p
    b2.set_device("cpp_standalone", build_on_run=False)
    b2.prefs.core.default_float_dtype = np.float32
    b2.defaultclock.dt = 1 * b2.ms
    b2.seed(p.seed)
    per_image = b2.Clock(p.timesteps * b2.ms)
    parts, neurons = build(case, per_image)
    spikes = b2.SpikeMonitor(neurons, record=False)
    constants = {name: value for name, value in vars(p).items() if not isinstance(value, str)} | {
        "chances": b2.TimedArray(case.chances, dt=per_image.dt),
        "cycle": len(case.chances) * per_image.dt,
        "v_decay": math.exp(-1 / p.tau_membrane),
        "x_decay": math.exp(-1 / p.tau_trace),
        "theta_decay": math.exp(-p.timesteps / p.tau_theta),
        "count_image": count_image,
        "wins": wins,
        "window_seconds": case.seconds,
        "windows": case.windows,
    }
    b2.Network(*parts, spikes).run(_MOST_IMAGES * per_image.dt, namespace=constants)
    with tempfile.TemporaryDirectory() as folder:
        b2.device.build(directory=folder, with_output=False)
        images, seconds = np.loadtxt(Path(folder, "windows.txt"), ndmin=2).T
        per_image_spikes = float(np.sum(spikes.count[:]) / images.sum())
    rates = (images / seconds).tolist()
    print_result(b2.__version__, rates, per_image_spikes, "C++ standalone, float32")


if __name__ == "__main__":
    main()

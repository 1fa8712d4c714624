"""Times a trained network in BindsNET, on one core or a GPU, and prints a JSON line.

Encoding, uploading, counting spikes and the reset between images are timed. It gets its fastest
settings: its stock additive rule, one random number for each pixel and step in place of its
Poisson encoder, and the best of a few batch sizes in inference.
"""

from importlib import metadata
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from bindsnet.models import DiehlAndCook2015v2
from bindsnet.network.monitors import Monitor
from peer_case import print_result, read_case, window_rate

_BATCHES = {"cpu": (64, 256, 1024), "cuda": (1024, 8192, 65_536)}
_MOST_SPIKE_BYTES = {"cpu": 2**28, "cuda": 2**32}


def build(case: SimpleNamespace) -> Any:
    p, (neurons, inputs) = case.p, case.weights.shape
    network = DiehlAndCook2015v2(
        n_inpt=inputs,
        n_neurons=neurons,
        inh=p.inhibition,
        nu=(p.depression, p.potentiation),
        # With a norm, it would normalise after every batch of inference too.
        norm=p.weight_norm if case.mode == "train" else None,
        theta_plus=p.theta_plus,
        tc_theta_decay=p.tau_theta,
        exc_thresh=p.v_threshold,
    )
    layer = network.layers["Y"]
    settings = {"rest": p.v_rest, "reset": p.v_reset, "refrac": p.refractory}
    for name, value in (settings | {"tc_decay": p.tau_membrane}).items():
        getattr(layer, name).fill_(value)
    for nodes in network.layers.values():
        nodes.tc_trace.fill_(p.tau_trace)
        nodes.compute_decays(network.dt)
    layer.theta.copy_(torch.from_numpy(case.thetas))
    network.connections["X", "Y"].w.copy_(torch.from_numpy(case.weights.T))
    network.add_monitor(Monitor(layer, ["s"], time=p.timesteps, device=case.device), "Y")
    network.train(case.mode == "train")
    network.to(case.device).reset_state_variables()
    return network


class Runner:
    def __init__(self, case: SimpleNamespace, batch: int) -> None:
        self.case, self.batch, self.network = case, batch, build(case)
        rows = max(len(case.chances) // batch, 1) * batch
        self._batches = torch.from_numpy(np.resize(case.chances, (rows, case.chances.shape[1])))
        self.images = self.spikes = 0
        self._present()  # Warms up.

    def window(self, seconds: float) -> float:
        return window_rate(lambda _: self._present(), self.batch, seconds)

    def _present(self) -> None:
        first, steps = self.images % len(self._batches), self.case.p.timesteps
        chances = self._batches[first : first + self.batch].to(self.case.device)
        spikes = chances.new_empty((steps, *chances.shape), dtype=torch.bool)
        for step in spikes:
            torch.lt(torch.rand_like(chances), chances, out=step)
        # Without one_step, the input arrives a step late.
        self.network.run({"X": spikes}, time=steps, one_step=True)
        self.spikes += int(self.network.monitors["Y"].get("s").count_nonzero())  # Waits for a GPU.
        self.network.reset_state_variables()
        self.images += self.batch


def main() -> None:
    case = read_case(__doc__)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.manual_seed(case.p.seed)
    if case.mode == "train":
        runner = Runner(case, 1)
    else:
        most = max(
            1, _MOST_SPIKE_BYTES[case.device] // (case.p.timesteps * sum(case.weights.shape))
        )
        runners = (Runner(case, size) for size in {min(b, most) for b in _BATCHES[case.device]})
        runner = max(runners, key=lambda candidate: candidate.window(case.seconds / 4))
    rates = [runner.window(case.seconds) for _ in range(case.windows)]
    settings = f"batch {runner.batch}, torch {torch.__version__}"
    print_result(metadata.version("bindsnet"), rates, runner.spikes / runner.images, settings)


if __name__ == "__main__":
    main()

"""Small networks that really spike, tie and learn, for comparing back ends."""

import numpy as np
from hypothesis import strategies as st

from topspark.model import Network
from topspark.model.parameters import Parameters
from topspark.verification import Case

LIVELY = {"scaling": "direct", "max_rate": 600, "v_threshold": -63, "v_reset": -64.5}
LIVELY |= {"refractory": 1, "inhibition": 1.5, "theta_plus": 0.3, "tau_theta": 200}
LIVELY |= {"depression": 0.05, "potentiation": 0.2}
TUNED_WAYS = {"spacing": "even", "weight_metric": "l2", "readout": "proportion"}
TUNED_WAYS |= {"input_norm": 1.7, "potentiation_halving": 700}
# Each of these must give the reference's bits on every back end, under `make_case`.
EXTRAS = {
    "groups": {"groups": 3},
    "groups, stdp2": {"groups": 2, "rule": "stdp2", **TUNED_WAYS},
    "first spikes": {"spacing": "first", "v_threshold": -64},
    "given spikes": {"spacing": "given"},
    "groups of given spikes": {"spacing": "given", "groups": 2},
    "few bits": {"weight_bits": 2},
    "pruned": {"prune": 0.4},
    "few bits, pruned, no normalisation": {"weight_bits": 4, "prune": 0.2, "normalisation": "off"},
    "a formula for every input": {
        "on_post": "w + rate * (pre - target) * sqrt(1 - w)**3 / max(post, scale**-1)",
        "rule.target": 0.4,
        "rule.scale": 0.7,
    },
    "a formula for every neuron": {"on_pre": "min(w - rate * (post - 0.1), 0.9)", "weight_bits": 5},
}


def make_case(neurons, inputs, images, networks=({},), groups=0, **settings):
    """`networks` holds each network's own settings. The last neuron is a twin of the first.

    With `groups`, each sees `inputs` of twice as many pixels.
    """
    random = np.random.RandomState(settings.get("seed", 0) % 1000)
    shape = (images, 2 * inputs if groups else inputs)
    pixels = random.randint(0, 256, shape) * (random.rand(*shape) < 0.7)
    pixels[0, 0] = 255
    pixels[2::5] = 0
    if settings.get("spacing") == "given":
        spikes = random.rand(images, settings["timesteps"], shape[1]) < pixels[:, None] / 400
        planes = np.packbits(spikes, axis=1, bitorder="little")
        pixels = np.concatenate([pixels[:, None], planes], axis=1).reshape(images, -1)
    fields = [random.permutation(shape[1])[:inputs] for _ in range(groups)]
    fields, every, made = np.int32(fields) if groups else None, neurons * (groups or 1), []
    for own in networks:
        weights = (random.rand(every, inputs) * min(1, 6 / inputs)).astype(np.float32)
        weights[0] = np.minimum(1, 1.5 * weights[0])
        weights[neurons - 1] = weights[0]
        base = LIVELY | {"neurons": neurons, "weight_norm": min(3, inputs / 2)}
        parameters = Parameters().changed(**(base | settings | own)).scaled()
        made.append(Network(parameters, weights, np.zeros(every, np.float32), fields))
    return Case(made, pixels.astype(np.uint8), np.arange(images, dtype=np.int32) % 3, 3)


def spikes_in(seen):
    return int((seen["training winners"] >= 0).sum())


def any_settings(most_timesteps):
    def between(low, high):
        return st.floats(low, high, allow_subnormal=False)

    return st.fixed_dictionaries(
        {
            "timesteps": st.integers(1, most_timesteps),
            "rule": st.sampled_from(["stdp1", "stdp2"]),
            "seed": st.integers(0, 2**32 - 1),
            "refractory": st.integers(0, 4),
            "v_rest": between(-66, -62),
            "v_threshold": between(-64, -60),
            "inhibition": st.sampled_from([0, 0.7, 120]),
            "theta_plus": between(0, 2),
            "tau_membrane": between(0.5, 200),
            "tau_trace": between(0.1, 50),
            "tau_theta": between(0.1, 1e4),
            "max_rate": between(100, 3000),
            "input_norm": st.sampled_from([0, 0.9, 3.3]),
            "spacing": st.sampled_from(["random", "even"]),
            "depression": st.sampled_from([0, 1e-4, 0.3, 1]),
            "potentiation": between(0, 1),
            "potentiation_halving": st.sampled_from([0, 3, 977]),
            "weight_metric": st.sampled_from(["l1", "l2"]),
            "readout": st.sampled_from(["class", "proportion"]),
        }
    )

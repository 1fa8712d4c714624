import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch

from topspark import Model, TopSparkError, from_arrays, preset_parameters
from topspark.model.readout import ClassStatistics

GOOD = np.linspace(0, 1, 6).reshape(3, 2)


@pytest.fixture
def model():
    data = from_arrays(np.eye(2), [0, 1], hold_out=False, coding="shared")
    untrained = Model.untrained(data, preset_parameters(data, neurons=3))
    return replace(untrained, statistics=ClassStatistics(GOOD, np.ones(2)), exit_lead=1.0)


@pytest.mark.parametrize(
    "weights",
    [
        GOOD,
        np.asfortranarray(GOOD, np.float16),
        torch.tensor(GOOD, requires_grad=True),
        torch.tensor(GOOD, dtype=torch.bfloat16),
    ],
)
def test_weights_of_any_float_type_become_float32_rows(model, weights):
    changed = model.with_weights(weights, thetas=[0, 1, 2])
    assert (changed.weights.dtype, changed.weights.flags.c_contiguous) == (np.float32, True)
    assert np.allclose(changed.weights, GOOD, atol=0.005)
    assert (changed.thetas.dtype, changed.thetas.tolist()) == (np.float32, [0, 1, 2])
    assert (changed.statistics, changed.exit_lead) == (model.statistics, None)
    assert changed.with_weights(weights).thetas is changed.thetas


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weights": GOOD - 0.5}, "from -0.5 to 0.5"),
        ({"weights": GOOD * 1.01}, "0..1,"),
        ({"weights": np.where(GOOD > 0.5, np.nan, GOOD)}, "nan"),
        ({"weights": GOOD.T}, "Transpose"),
        ({"weights": GOOD * 1j}, "real numbers"),
        ({"thetas": [0, 0, np.inf]}, "thetas must lie"),
        ({"thetas": [0, 0]}, "thetas must have"),
        ({"statistics": ClassStatistics(GOOD[:2], np.ones(2))}, "class spikes"),
        ({"statistics": ClassStatistics(GOOD, np.ones(3))}, "class images"),
        ({"presented": -1}, "presented"),
        ({"exit_lead": np.nan}, "exit_lead"),
    ],
)
def test_nothing_out_of_range_or_shape_becomes_a_model(model, changes, message):
    with pytest.raises(TopSparkError, match=message):
        replace(model, **changes)


def test_nothing_changes_a_model_afterwards(model):
    own = GOOD.astype(np.float32)
    model = model.with_weights(own)
    own[:] = -1
    for same in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert np.allclose(same.weights, GOOD)
        for array in (same.weights, same.thetas, same.statistics.spikes, same.statistics.images):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0
            with pytest.raises(ValueError, match="WRITEABLE"):
                array.flags.writeable = True


def test_checked_weights_are_shared_but_their_transpose_is_not(model):
    assert model.at_timesteps(7).weights is model.weights
    square = replace(model.parameters, neurons=2)
    model = Model(square, model.data, model.weights[:2], model.thetas[:2])
    assert model.with_weights(model.weights.T).weights.flags.c_contiguous


def test_a_trained_model_takes_other_inference_settings(trained):
    coarse = trained.with_settings(weight_bits="4", prune=0.5)
    assert (coarse.parameters.weight_bits, coarse.parameters.prune) == (4, 0.5)
    assert (coarse.state_sha256(), coarse.exit_lead) == (trained.state_sha256(), trained.exit_lead)
    assert trained.with_settings(readout="proportion").exit_lead is None
    with pytest.raises(TopSparkError, match="For another seed, train again"):
        trained.with_settings(seed=1)


def test_neuron_labels_are_blank_until_the_model_is_labelled(trained, sample):
    assert set(trained.neuron_labels) >= set(range(10))
    assert Model.untrained(sample, trained.parameters).neuron_labels.tolist() == [-1] * 100

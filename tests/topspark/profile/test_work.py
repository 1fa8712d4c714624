from dataclasses import replace

import numpy as np
import pytest

from topspark import Model, Parameters, from_arrays
from topspark.profile import roofline, stages
from topspark.profile.kernel_times import KernelProfile
from topspark.profile.power import metered_energy
from topspark.profile.work import count_events, count_work, modelled_costs
from topspark.profile.workload import Workload
from topspark.profiling import Reading, Summary


def certain(mode, **settings):
    """3 of 10 inputs spike at every one of 40 steps, into 5 neurons."""
    data = from_arrays(
        np.tile([255] * 3 + [0] * 7, (8, 1)), np.arange(8) % 2, hold_out=False, coding="shared"
    )
    shape = {"neurons": 5, "timesteps": 40, "max_rate": 2000, "weight_norm": 1, "scaling": "direct"}
    return Workload(Model.untrained(data, Parameters(**shape, **settings)), data, mode)


def test_counts_of_a_network_whose_spikes_are_certain():
    workload = certain("infer", v_threshold=1000)
    weights = workload.model.weights.copy()
    weights[0] = weights[1, 5:] = 0  # One neuron hears nothing, and one lacks only silent inputs.
    work = count_work(replace(workload, model=workload.model.with_weights(weights)))
    assert (work.input_spikes, work.output_spikes, work.synaptic_additions) == (120, 0, 600)
    # NeuroBench counts no zero weight, and after the first step only potentials that change.
    assert work.membrane_updates == pytest.approx(4 * 40 + 1)
    neurobench = {"Dense": 2000, "Effective_ACs": 480, "Effective_MACs": 0}
    assert work.synaptic_operations == pytest.approx(neurobench)
    assert (work.activation_sparsity, work.input_sparsity) == (1, 0.7)
    assert (work.connection_sparsity, work.footprint_bytes) == (pytest.approx(0.3), 220)
    # 40 steps are two windows, each of which fetches the 3 rows of 10 bytes once.
    assert (work.row_bytes, work.distinct_row_bytes, work.learning_bytes) == (1200, 60, 0)


def test_counts_and_costs_follow_few_bits_and_pruning():
    workload = certain("infer", v_threshold=1000, weight_bits=5, prune=0.25)
    # The two weakest synapses are those of two of the three inputs that spike.
    model = workload.model.with_weights(np.tile(np.linspace(0.1, 1, 10), (5, 1)))
    work = count_work(replace(workload, model=model))
    assert work.synaptic_operations["Effective_ACs"] == pytest.approx(600 / 3)
    assert (work.connection_sparsity, work.footprint_bytes) == (0.2, 32 + 5 * 2 + 5 * 4)
    others = 3 * 40 + 5 * 40
    costs = modelled_costs(model, workload.images, "infer")
    assert costs == pytest.approx((others + 200, others + 200 * 5 / 15))


def test_weight_updates_of_one_spike_an_image():
    workload = certain("train", v_rest=-50, refractory=40, depression=0, theta_plus=0)
    work, events = count_work(workload), count_events(workload.model, workload.images, "train")
    assert events.operations == 3 * 40 + 600 + 5 * 40 + 13  # Draws, additions, neurons, weights.
    assert (work.output_spikes, work.weight_updates) == (1, 3 + 10)  # Potentiated, normalised.


def test_each_level_has_its_own_bytes_and_an_excess_is_explained(monkeypatch):
    monkeypatch.setattr(roofline, "_bandwidth", lambda size, _: 2400 if size < 2**15 else 600)
    monkeypatch.setattr(roofline, "_integer_rate", lambda _: 1)
    workload = certain("infer")
    work = replace(count_work(workload), cpu_read_share=0.5)
    cpu, gpu = (roofline.roofline("", workload, work, 1, n) for n in (1, None))
    assert [(level.share, level.note) for level in cpu.levels] == [(0.25, None), (0.05, None)]
    assert (gpu.nearest.share, "nearer cache" in gpu.nearest.note) == (2, True)
    assert cpu.operations_per_s == 300
    past_l1 = roofline.roofline("", workload, work, 0.2, 1).levels[0]
    assert (past_l1.share, past_l1.note.startswith("unreliable")) == (1.25, True)


def test_the_cpu_reads_every_weight_until_a_spike_lets_it_skip_some(sample):
    def share(**settings):
        model = Model.untrained(
            sample, Parameters(neurons=1024, initial_weights="images", **settings)
        )
        return count_work(Workload(model, sample, "infer")).cpu_read_share

    assert share(inhibition=0) == pytest.approx(1, abs=0.05)
    assert 0 < share(inhibition=1000) < 0.7


def test_only_a_large_network_trains_on_several_threads(sample, monkeypatch):
    monkeypatch.setattr("topspark.backends.cpu_helpers.usable_cores", lambda: 8)
    small, large = (Model.untrained(sample, Parameters(neurons=n)) for n in (100, 2000))
    jobs = [(small, "train", 1), (large, "train", 1), (small, "train", 3), (small, "infer", 1)]
    busy = [roofline.busy_threads(Workload(m, sample, job, networks=n), 8) for m, job, n in jobs]
    assert busy == [1, 4, 3, 8]


def test_stages_add_up_and_a_wrong_clock_is_caught(trained, sample, monkeypatch):
    workload = Workload(trained, sample, "train")
    # A ratio of two timings taken in turns, with room for a busy machine.
    true = stages.time_stages(workload, 0.5)
    assert list(true.per_image) == ["encode", "synapses", "neurons", "learning", "normalise"]
    assert abs(true.difference) < 0.5
    rate = stages.ticks_per_second()
    monkeypatch.setattr(stages, "ticks_per_second", lambda: rate / 10)
    assert not stages.time_stages(workload, 0.1).adds_up


def test_energy_is_divided_among_images_and_kernels():
    kernels = [
        KernelProfile("k", 1, per_image=Summary(5, 1e-3 * s, 0), share=s) for s in (0.25, 0.75)
    ]
    busy, idle = Reading(2, "energy counter", 600, calls=10), Reading(2, "energy counter", 200)
    energy = metered_energy(busy, idle, 100, kernels)
    assert (energy.joules_per_image, energy.watts, energy.idle_watts) == (0.6, 300, 100)
    assert energy.above_idle_joules_per_image == pytest.approx(0.4)
    assert [k.joules_per_image for k in kernels] == pytest.approx([0.125, 0.375])
    lost = metered_energy(Reading(2, "the card is lost"), idle, 100, [])
    assert (lost.joules_per_image, lost.source) == (None, "none: the card is lost")

"""Fit a model into a small memory, and run a stream on a share of the usual energy."""

import topspark

MEMORY_BYTES, ENERGY_SHARE, BATCH = 32_000, 0.5, 20

data, validation = topspark.load_dataset("mnist-sample").without_validation()
parameters = topspark.preset_parameters(data, "paper", neurons=100, presentations=10_000)
model, _ = topspark.train(topspark.Model.untrained(data, parameters), data)

# The most bits that fit.
candidates = (model.with_settings(weight_bits=bits) for bits in range(8, 1, -1))
small = next(one for one in candidates if topspark.footprint_bytes(one) <= MEMORY_BYTES)
print(f"{small.parameters.weight_bits} bits: {topspark.footprint_bytes(small):,} bytes")

simulator, accuracies = topspark.Simulator(small), {}
for timesteps in (5, 10, 20, 30):
    simulator.timesteps = timesteps
    accuracies[timesteps] = topspark.evaluate(simulator, validation).accuracy

# Steps stand in for joules here. On a device, give the governor what your own meter reads.
stream, right = data.test, 0
budget = ENERGY_SHARE * parameters.timesteps * len(stream)
governor = topspark.Governor(
    accuracies, {t: t for t in accuracies}, budget=budget, images=len(stream)
)
for start in range(0, len(stream), BATCH):
    batch = stream[start : start + BATCH]
    simulator.timesteps = governor.choose()
    responses = simulator.respond(batch)
    governor.record(simulator.timesteps, responses.steps.sum(), images=len(batch))
    right += (responses.predictions == batch.labels).sum()
print(f"{right / len(stream):.1%} right, on {governor.spent / budget:.1%} of the budget")

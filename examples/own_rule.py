"""Try a learning rule of your own against the built-in one, and draw what it learned."""

from matplotlib import pyplot

import topspark

# What a LearningRule subclass is in BindsNET. `target` is a constant, given as `rule.target`.
DIEHL_AND_COOK = {
    "on_post": "w + rate * (pre - target) * (1 - w)",
    "rule.target": 0.2,
    "potentiation": 0.03,
    "depression": 0,
}

data, validation = topspark.load_dataset("mnist-sample").without_validation()
figure, axes = pyplot.subplots(2, 2, figsize=(11, 8), layout="constrained")

for name, rule in {"stdp1": {}, "Diehl and Cook": DIEHL_AND_COOK}.items():
    parameters = topspark.preset_parameters(data, neurons=100, presentations=10_000, **rule)
    model, result = topspark.train(
        topspark.Model.untrained(data, parameters), data, evaluate_every=2000, validation=validation
    )
    print(f"{name}: {result.history[-1].accuracy:.1%} on validation images")
    topspark.plot_history(result, axes[0, 0], label=name)

topspark.plot_weights(model, axes[0, 1], per_class=10)
topspark.plot_confusion(result, axes[1, 0])
topspark.plot_raster(model, data.test[:5], axes[1, 1])
figure.savefig("own_rule.png")
print("Wrote own_rule.png.")

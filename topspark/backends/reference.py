"""The model once more, dense and in PyTorch, to be read beside docs/model.md.

It shares no code with `kernels/`. Every product is an operation of its own, so none is fused
into a multiply-add, and no tensor is divided by a Python number, which rounds differently.
"""

import ast
import math
import operator
from functools import reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor

from topspark.model.parameters import Parameters

MASK = 0xFFFFFFFF
TINY = 2.0**-40


def mix(x: Tensor) -> Tensor:
    x = (x ^ (x >> 16)) * 0x7FEB352D & MASK
    x = (x ^ (x >> 15)) * 0x846CA68B & MASK
    return x ^ (x >> 16)


def fold(state: Tensor, value: Tensor | int) -> Tensor:
    return mix((state + value * 0x9E3779B9) & MASK)


def image_keys(images: Tensor) -> Tensor:
    index = torch.arange(images.shape[1], device=images.device)
    return (mix(index * 256 + images) * (images > 0)).sum(1) & MASK


def encode(p: Parameters, images: Tensor, keys: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return each input's random phase, and its spike probability in units of 2**-24."""
    if p.spacing == "given":  # Each input's bytes of spikes stand in for its phase.
        return images.unflatten(1, (1 + (p.timesteps + 7) // 8, -1))[:, 1:], images
    gain = torch.full((len(images), 1), p.max_rate / 1000 / 255 * 2**24, device=images.device)
    if p.input_norm:
        norm = root(images.long().square().sum(1, keepdim=True).clamp(min=1))
        gain = gain * (torch.full_like(norm, p.input_norm * 255) / norm)
    keys = image_keys(images) if keys is None else keys
    stream = fold(fold(torch.ones_like(keys), p.seed), keys)
    phases = fold(stream[:, None], torch.arange(images.shape[1], device=images.device))
    return phases, (images * gain).clamp(max=2**24).long()


def input_spikes(p: Parameters, phases: Tensor, limits: Tensor, step: int | Tensor) -> Tensor:
    if p.spacing == "even":
        return (phases + step * limits) % 2**24 < limits
    if p.spacing == "random":
        return fold(phases, step) >> 8 < limits
    if p.spacing == "first":
        return (limits > 0) & (step == (2**24 - 1) // limits.clamp(min=1))
    if p.spacing == "given":
        return phases[:, step // 8] >> step % 8 & 1 == 1
    raise NotImplementedError(p.spacing)


def root(x: Tensor) -> Tensor:
    """A correctly rounded float32 root, which PyTorch's own float32 one need not be."""
    return x.float().double().sqrt().float()


def quantise(weights: Tensor) -> Tensor:
    return (weights * 32768).round().clamp(max=32767).double()


def synapses(p: Parameters, weights: Tensor, at_image_start: Tensor) -> Tensor:
    """What a spike adds: the quantised weights, pruned and rounded to few bits."""
    q = quantise(weights)
    if p.weight_bits == 15 and not p.prune:
        return q
    rising = quantise(at_image_start).sort(1).values
    pruned = q < rising[:, math.ceil(p.prune * 2**16) * q.shape[1] // 2**16, None]
    if p.weight_bits < 15:
        levels, top = 2**p.weight_bits - 1, rising[:, -1:].clamp(min=1)
        q = ((q * levels + top // 2) // top).clamp(max=levels)
        q = (q * top + levels // 2) // levels
    return torch.where(pruned, 0.0, q) if p.prune else q


class Layer(NamedTuple):
    """All are (images, neurons)."""

    v: Tensor
    refractory: Tensor
    fired: Tensor


def at_rest(p: Parameters, images: int, device: torch.device) -> Layer:
    v = torch.full((images, p.neurons), p.v_rest, device=device)
    return Layer(v, torch.zeros_like(v, dtype=torch.int32), torch.zeros_like(v, dtype=torch.bool))


def step_neurons(p: Parameters, old: Layer, spikes: Tensor, q: Tensor, thetas: Tensor) -> Layer:
    leaked = (old.v - p.v_rest) * p.decays().membrane + p.v_rest
    driven = leaked + (spikes.to(q.dtype) @ q.T).float() * 2.0**-15
    inhibited = old.fired.any(1, keepdim=True) & ~old.fired
    driven = torch.where(inhibited, driven - p.inhibition, driven)
    v = torch.where(old.refractory == 0, driven, leaked)

    margin = v - (thetas + p.v_threshold)
    crossed = margin >= 0
    # argmax returns the first of equal values.
    fired = crossed & (torch.arange(p.neurons, device=v.device) == margin.argmax(1, keepdim=True))
    refractory = torch.where(crossed, p.refractory, (old.refractory - 1).clamp(min=0))
    return Layer(torch.where(crossed, p.v_reset, v), refractory, fired)


class Synapses(NamedTuple):
    weights: Tensor  # (neurons, inputs)
    pre: Tensor  # (inputs,)
    post: Tensor  # (neurons,)
    counts: Tensor  # (neurons,): spikes so far in this image
    potentiated: Tensor  # (neurons,)


OPERATORS: dict[type, Any] = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
OPERATORS |= {ast.Div: operator.truediv}
FUNCTIONS: dict[str, Any] = {
    "sqrt": root,
    "min": lambda a, b: torch.where((a < b) | a.isnan(), a, b),
    "max": lambda a, b: torch.where((a > b) | a.isnan(), a, b),
}


def updated(p: Parameters, formula: str, w: Tensor, **variables: Tensor | float) -> Tensor:
    """The weights by a user's formula, clipped; NaN for good where it is not finite."""
    names = {"w": w, "depression": p.depression, **dict(p.constants), **variables}

    def value(node: Any) -> Tensor:
        if isinstance(node, ast.Name | ast.Constant):
            found = names[node.id] if isinstance(node, ast.Name) else node.value
            return torch.as_tensor(found, dtype=w.dtype, device=w.device)
        if isinstance(node, ast.UnaryOp):
            return -value(node.operand) if isinstance(node.op, ast.USub) else value(node.operand)
        if isinstance(node, ast.Call):
            return FUNCTIONS[ast.unparse(node.func)](*map(value, node.args))
        if not isinstance(node.op, ast.Pow):
            return OPERATORS[type(node.op)](value(node.left), value(node.right))
        power, one = int(value(node.right)), w.new_ones(())
        product = reduce(operator.mul, [value(node.left)] * abs(power), one)
        return one / product if power < 0 else product

    new = value(ast.parse(formula, mode="eval").body)
    clipped = torch.where(new <= 0, 0.0, new.clamp(max=1))
    return torch.where(new.isfinite() & ~w.isnan(), clipped, torch.nan)


def step_synapses(
    p: Parameters, old: Synapses, spikes: Tensor, fired: Tensor, step: int, presentation: int
) -> Synapses:
    w, post, counts = old.weights, old.post, old.counts + fired
    one = w.new_ones(())
    fall = 1 / p.potentiation_halving if p.potentiation_halving else 0.0
    rate = (one * p.potentiation) / (one + (one * presentation) * fall)
    pre = torch.where(spikes, 1.0, old.pre * p.decays().trace)
    if p.rule == "stdp1":
        post = torch.where(fired, 1.0, post * p.decays().trace)
        depressed = w - (post * p.depression)[:, None] * w
        if p.on_pre:
            depressed = updated(p, p.on_pre, w, pre=1.0, post=post[:, None], rate=rate)
        w = torch.where(spikes, depressed, w)
        learns = fired
    elif p.rule == "stdp2":
        due = (step + 1) % 100 == 0 or step + 1 == p.timesteps
        learns = (torch.arange(p.neurons, device=w.device) == counts.argmax()) & (counts > 0) & due
        rate = (((counts.max() + 9) // 10).float() * rate).clamp(max=1)
    else:
        raise NotImplementedError(p.rule)
    potentiated = w + (rate * pre) * (1 - w)
    if p.on_post:
        potentiated = updated(p, p.on_post, w, pre=pre, post=1.0, rate=rate)
    w = torch.where(learns[:, None], potentiated, w)
    return Synapses(w, pre, post, counts, old.potentiated | learns)


def normalise(p: Parameters, weights: Tensor, potentiated: Tensor) -> Tensor:
    if not {"on": True, "off": False}[p.normalisation]:
        return weights
    q = quantise(weights)
    norm = {"l1": q.sum(1).float(), "l2": root(q.square().sum(1))}[p.weight_metric]
    factor = torch.where(norm > 0, torch.full_like(norm, p.weight_norm * 32768) / norm, 1.0)
    scaled = flush((weights * factor[:, None]).clamp(max=1))
    return torch.where(potentiated[:, None], scaled, weights)


def decay_thetas(p: Parameters, thetas: Tensor) -> Tensor:
    return flush(thetas * p.decays().theta_per_image)


def flush(x: Tensor) -> Tensor:
    return torch.where(x < TINY, 0.0, x)


def read_out(counts: Tensor, votes: Tensor, divisors: Tensor) -> tuple[Tensor, Tensor]:
    """Return each image's class, or -1, and that class's lead over the next."""
    scores = (counts.double() @ votes.double()).float() / divisors
    first, second = torch.nn.functional.pad(scores, (0, 1)).topk(2).values.T
    return torch.where(first > 0, scores.argmax(1), -1), first - second

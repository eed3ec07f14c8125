"""Rounds each layer's weights for the least error of its result, from the first layer to the last.

A layer sees the inputs that the quantized network gives it, and aims at the float network's
result, so it also makes up for some of the error of the layers before it.
"""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from armsdk.lower.graph.kinds import kind
from armsdk.lower.quantize.tune.network import Network, TunedLayer
from armsdk.lower.quantize.tune.plan import (
    LARGEST_WEIGHT_CODE,
    Plan,
    RealWeights,
    RoundedWeights,
    least_steps,
)
from armsdk.lower.quantize.tune.rows import Rows, sample_rows
from armsdk.lower.quantize.tune.samples import Split
from armsdk.lower.quantize.tune.simulation import Simulation, apply_layer

MOST_INPUTS = 5000  # Their covariance is factorized, which takes the cube of this.
_DAMPINGS = (0.002, 0.1)
_BLOCK = 64
_LEAST_STEP = 2.0**-12
# Small codes take fewer bits, so coarse weights are rounded towards zero by this part of a step.
_PULL_TO_ZERO = 0.12


def round_to_nearest(network: Network, plan: Plan) -> Plan:
    rounded = {name: _nearest(layer, plan) for name, layer in network.layers.items()}
    return replace(plan, rounded=rounded)


def fit_weights(network: Network, plan: Plan, samples: Split) -> Plan:
    """Each layer takes the candidate that does best on the held-out samples."""
    plan = round_to_nearest(network, plan)
    exact, actual = Simulation(network, plan, "nothing"), Simulation(network, plan, "everything")
    for simulation in (exact, actual):
        simulation.start(samples.both)
    count = samples.fitted_count
    for node in network.calls:
        exact.step(node)
        if layer := network.layers.get(node.name):
            source, wanted = actual.values[node.all_input_nodes[0]], exact.values[node]
            if not layer.is_transposed:
                plan.rounded[node.name] = _fit_layer(layer, plan, source, wanted, count)
            plan.rounded[node.name] = _fit_bias(layer, plan, source, wanted, count)
        actual.step(node)
    return plan


def _nearest(layer: TunedLayer, plan: Plan) -> RoundedWeights:
    weights = plan.floats[layer.node.name]
    steps = plan.rounded[layer.node.name].steps if layer.is_shared else _steps(layer, weights, plan)
    steps = steps.maximum(plan.coarse.get(layer.node.name, steps))
    if layer.node.name in plan.sparse:
        weights = RealWeights(weights.weight * two_of_four(weights.weight), weights.bias)
    return RoundedWeights.nearest(weights, steps, _input_scale(layer, plan))


def _input_scale(layer: TunedLayer, plan: Plan) -> float:
    return plan.grids[layer.source.name].scale


def _steps(layer: TunedLayer, weights: RealWeights, plan: Plan) -> Tensor:
    peaks = weights.weight.transpose(0, int(layer.is_transposed)).flatten(1).abs().amax(1)
    steps = peaks.clamp(min=float(peaks.max()) * _LEAST_STEP or 1.0) / LARGEST_WEIGHT_CODE
    steps = layer.per_output(steps.maximum(least_steps(weights.bias, _input_scale(layer, plan))))
    return steps.maximum(plan.coarse.get(layer.node.name, steps))


def two_of_four(weight: Tensor) -> Tensor:
    """Marks the two largest weights of each four input channels."""
    padded = torch.nn.functional.pad(weight.abs().movedim(1, -1), (0, -weight.shape[1] % 4))
    ranks = padded.unflatten(-1, (-1, 4)).argsort(stable=True).argsort()
    return torch.ge(ranks, 2).flatten(-2)[..., : weight.shape[1]].movedim(-1, 1)


def _fit_bias(
    layer: TunedLayer, plan: Plan, source: Tensor, wanted: Tensor, count: int
) -> RoundedWeights:
    """Removes the mean error of each channel over all positions."""
    given = plan.rounded[layer.node.name]
    errors = (wanted - apply_layer(layer, given, source)).movedim(layer.channel_axis, -1)
    fitted, held_out = (x.flatten(0, -2).mean(0) for x in (errors[:count], errors[count:]))
    if not (held_out - fitted).norm() < held_out.norm():
        return given
    corrected = RealWeights(given.weight, given.bias + fitted)
    return RoundedWeights.nearest(corrected, given.steps, _input_scale(layer, plan))


def _fit_layer(
    layer: TunedLayer, plan: Plan, source: Tensor, wanted: Tensor, count: int
) -> RoundedWeights:
    fitted = sample_rows(layer, source[:count], wanted[:count])
    held_out = sample_rows(layer, source[count:], wanted[count:])
    is_rectified = all(kind(user) in ("relu", "hardtanh") for user in layer.node.users)

    def error(weights: RealWeights) -> float:
        actual, exact = _results(held_out, weights), held_out.results
        return float((actual.relu() - exact.relu() if is_rectified else actual - exact).norm())

    nearest = plan.rounded[layer.node.name]
    return min((nearest, *_candidates(layer, plan, fitted)), key=error)


def _candidates(layer: TunedLayer, plan: Plan, rows: Rows) -> Iterator[RoundedWeights]:
    means = Rows(rows.inputs.mean(1, keepdim=True), rows.results.mean(1, keepdim=True))

    def without_mean_error(weights: RealWeights) -> RealWeights:
        mean_error = (means.results - _results(means, weights)).flatten()
        return RealWeights(weights.weight, weights.bias + mean_error)

    def corrected(weights: RealWeights, steps: Tensor) -> RoundedWeights:
        return RoundedWeights.nearest(without_mean_error(weights), steps, _input_scale(layer, plan))

    given, nearest = plan.floats[layer.node.name], plan.rounded[layer.node.name]
    yield corrected(nearest, nearest.steps)
    groups, count, width = rows.inputs.shape
    matrix = given.weight.reshape(groups, -1, width)
    is_average = bool((matrix == matrix[..., :1]).all())
    if layer.is_shared or is_average or width > MOST_INPUTS:
        return

    # The inputs that vary most come last, and are rounded first, while others can make up.
    centred = rows.inputs - means.inputs
    order = centred.square().sum((0, 1)).argsort(stable=True)
    centred, matrix = centred[..., order], matrix[..., order]
    limits = torch.full((), float(LARGEST_WEIGHT_CODE))
    if layer.node.name in plan.sparse:
        limits = limits * two_of_four(given.weight).reshape(matrix.shape)[..., order].repeat(
            1, 2, 1
        )
    pull_in = _PULL_TO_ZERO * (layer.node.name in plan.coarse)
    covariance = centred.mT @ centred
    pull = centred.mT @ (rows.results - means.results - centred @ matrix.mT)
    variances = covariance.diagonal(dim1=1, dim2=2)
    ridge = variances + variances.mean(1, keepdim=True) / 8 + _input_scale(layer, plan) ** 2
    for damping in _DAMPINGS:
        damped = covariance + torch.diag_embed(ridge * damping * (1 + 8 * width / count))
        factor, failed = torch.linalg.cholesky_ex(damped)
        if failed.any():
            continue
        refitted = matrix + torch.cholesky_solve(pull, factor).mT
        options = [
            RealWeights(x.reshape(given.weight.shape), given.bias) for x in (matrix, refitted)
        ]
        steps = [_steps(layer, option, plan) for option in options]
        both = torch.cat([x.view(groups, -1, 1) for x in steps], 1)
        codes = _compensated_codes(torch.cat([matrix, refitted], 1) / both, factor, limits, pull_in)
        for values, step in zip(
            (codes * both)[..., order.argsort()].chunk(2, 1), steps, strict=True
        ):
            yield corrected(RealWeights(values.reshape(given.weight.shape), given.bias), step)


def _results(rows: Rows, weights: RealWeights) -> Tensor:
    groups, _, width = rows.inputs.shape
    matrix = weights.weight.reshape(groups, -1, width)
    return torch.baddbmm(weights.bias.view(groups, 1, -1), rows.inputs, matrix.mT)


def _compensated_codes(matrix: Tensor, factor: Tensor, limits: Tensor, pull: float) -> Tensor:
    """Round one input's weights at a time, and let those not yet rounded make up for the error.

    With the inputs' covariance as L L', an error e costs |L' e|^2. From the last input to the
    first, each code makes one more entry of L' e as small as it can be (Babai's nearest plane).
    """
    spread = factor / factor.diagonal(dim1=1, dim2=2)[:, None]
    exact = matrix.mT.contiguous()
    aims, errors = exact.clone(), torch.zeros_like(exact)
    limits = limits.expand_as(matrix).mT
    for end in range(exact.shape[1], 0, -_BLOCK):
        start = max(0, end - _BLOCK)
        aims[:, start:end] += spread[:, end:, start:end].mT @ errors[:, end:]
        for index in reversed(range(start, end)):
            one = slice(index, index + 1)
            aim = torch.nn.functional.softshrink(aims[:, one], pull) if pull else aims[:, one]
            codes = aim.round().clamp_(-limits[:, one], limits[:, one])
            error = torch.sub(exact[:, one], codes, out=errors[:, one])
            aims[:, start:index].addcmul_(spread[:, index, start:index, None], error)
    return (exact - errors).round().mT

"""Gives each layer the coarsest weights that its noise at the outputs allows.

A bit less for each weight doubles the step and so makes four times the noise. The least noise for
a total size therefore has the same noise for each weight, and one number, the level, sets that.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from ethosu import mlw_codec
from torch import Tensor

from armsdk.lower.graph.kinds import named_arguments
from armsdk.lower.quantize.tune.network import EXACT, fingerprint
from armsdk.lower.quantize.tune.plan import Plan
from armsdk.lower.quantize.tune.samples import Split
from armsdk.lower.quantize.tune.scorer import Score, Scorer
from armsdk.lower.quantize.tune.state import TuningState, Written
from armsdk.lower.quantize.tune.weight_noise import noise_of_steps
from armsdk.lower.quantize.tune.weights import fit_weights, round_to_nearest, two_of_four

_MOST_ENCODED = 1 << 14  # Of a layer's weights, so many tell its size.
_MOST_PRUNED_POWER = 0.01  # Of a layer's weights, for 2:4 sparsity to be worth a trial.


@dataclass(frozen=True)
class Coarse:
    """The network at one level."""

    state: TuningState
    level: float | None
    encoded_bytes: int  # Of the tuned layers' weights alone, in Vela's code.
    score: Score
    is_ruined: bool


class Coarsener:
    """`fits` says whether there are enough samples to fit weights to."""

    def __init__(self, state: TuningState, samples: Split, scorer: Scorer, *, fits: bool) -> None:
        self._state, self._samples, self._scorer, self._fits = state, samples, scorer, fits

    @property
    def has_layers(self) -> bool:
        return bool(self._twins)

    @cached_property
    @torch.no_grad()
    def untouched(self) -> Coarse:
        return self._measured(self._state.plan, None)

    @cached_property
    def levels(self) -> tuple[float, float]:
        """From where no step has grown to where none can grow more, as powers of two."""
        rounded = self._state.plan.rounded
        finest = (rounded[name].steps / unit for name, unit in self._units.items())
        coarsest = (self._peaks[name] / unit for name, unit in self._units.items())
        return min(float(x.min().log2()) for x in finest), max(
            float(x.max().log2()) for x in coarsest
        )

    @torch.no_grad()
    def rough_bytes(self, level: float) -> int:
        """Quickly, without fitting."""
        return self._encoded(round_to_nearest(self._state.network, self._plan(level)))

    @torch.no_grad()
    def at(self, level: float, sparse: frozenset[str] = frozenset()) -> Coarse:
        network, plan = self._state.network, replace(self._plan(level), sparse=sparse)
        fitted = fit_weights(network, plan, self._samples) if self._fits else None
        return self._measured(fitted or round_to_nearest(network, plan), level)

    def nearly_sparse(self, coarse: Coarse) -> frozenset[str]:
        """The layers that have little to lose if two of each four weights become zero."""
        found = set()
        for name in self._units:
            layer, weight = self._state.network.layers[name], coarse.state.plan.rounded[name].weight
            is_dense = named_arguments(layer.node).get("groups", 1) == 1 and weight.shape[1] >= 16
            if is_dense and not layer.is_transposed:
                lost = (weight * ~two_of_four(weight)).square().sum()
                found |= {name} if lost <= _MOST_PRUNED_POWER * weight.square().sum() else set()
        return frozenset(found)

    @torch.no_grad()
    def write(self, coarse: Coarse) -> Written:
        return coarse.state.write(self._scorer)[0]

    def _measured(self, plan: Plan, level: float | None) -> Coarse:
        score = self._scorer(self._state.network, plan)
        is_ruined = any(signal.lost_part() for signal in self._scorer.signals(score.values))
        return Coarse(replace(self._state, plan=plan), level, self._encoded(plan), score, is_ruined)

    def _plan(self, level: float) -> Plan:
        coarse = {n: (unit * 2**level).minimum(self._peaks[n]) for n, unit in self._units.items()}
        plan = self._state.plan
        return replace(
            plan, coarse={n: x for n, x in coarse.items() if (x > plan.rounded[n].steps).any()}
        )

    @cached_property
    def _twins(self) -> list[list[str]]:
        """Layers with the same weights, which are stored once. Those that only sum are left out."""
        found = defaultdict(list)
        for name, layer in self._state.network.layers.items():
            weight = layer.weight.meta[EXACT]
            rows = weight.transpose(0, int(layer.is_transposed)).flatten(1).abs()
            if ((rows != 0) & (rows != rows.amax(1, keepdim=True))).any():
                found[fingerprint(weight)].append(name)
        return list(found.values())

    @cached_property
    def _peaks(self) -> dict[str, Tensor]:
        """At this step, a channel's weights are -1, 0 or 1."""
        plan, peaks = self._state.plan, {}
        for name, layer in self._state.network.layers.items():
            weight = plan.floats[name].weight.transpose(0, int(layer.is_transposed))
            peaks[name] = layer.per_output(weight.flatten(1).abs().amax(1)).maximum(
                plan.rounded[name].steps
            )
        return peaks

    @cached_property
    def _units(self) -> dict[str, Tensor]:
        """Each channel's step at level 0."""
        network, plan = self._state.network, self._state.plan
        noises = noise_of_steps(network, plan, self._samples.fitted, self._scorer.powers)
        most = max((float(x.mean()) for x in noises.values()), default=0) or 1
        units: dict[str, Tensor] = {}
        for names in self._twins:
            layer, weight = network.layers[names[0]], plan.floats[names[0]].weight
            sizes = self._peaks[names[0]].flatten()
            noise = sum((noises[name] for name in names if name in noises), torch.zeros(len(sizes)))
            # One channel's figure is uncertain, and Vela codes best if all have like codes. So
            # each goes halfway to the layer's mean, both taken for a step of its own size.
            relative = noise * sizes.square()
            mean = relative.mean() or most * sizes.square().mean()
            shared = (relative * mean).sqrt().clamp(min=float(mean) / 4)
            step = sizes * (weight.numel() / len(sizes) / shared.clamp(min=1e-30)).sqrt()
            units |= dict.fromkeys(names, layer.per_output(step))
        return units

    def _encoded(self, plan: Plan) -> int:
        total = 0.0
        for name, *_ in self._twins:
            codes = (plan.rounded[name].weight / plan.rounded[name].steps).round().short()
            some = codes[:: max(1, codes.numel() // _MOST_ENCODED)].flatten(1)
            # Vela interleaves the weights of several output channels.
            blocks = np.concatenate([part.T.flatten().numpy() for part in some.split(8)])
            total += len(mlw_codec.encode(blocks.tolist())) * codes.numel() / len(blocks)
        return round(total)

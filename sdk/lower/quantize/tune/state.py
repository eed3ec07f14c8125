"""A network with a plan for it, and the graphs that it is written to."""

from dataclasses import dataclass, field

from torch import Tensor
from torch.fx import GraphModule

from armsdk.lower.graph.trail import Snapshot
from armsdk.lower.quantize.tune.editing import float_listing, quantized_graph
from armsdk.lower.quantize.tune.network import Network, labelled_copy
from armsdk.lower.quantize.tune.plan import Plan
from armsdk.lower.quantize.tune.scorer import Score, Scorer


@dataclass(frozen=True)
class Written:
    graph: GraphModule
    snapshots: tuple[Snapshot, ...] = ()  # The float graphs after the one that was given.
    gains: dict[str, Tensor] = field(default_factory=dict)  # As in `Plan`.


@dataclass(frozen=True)
class TuningState:
    network: Network
    plan: Plan
    steps: tuple[str, ...] = ()  # Those of tuning that led to it.
    headroom_db: float = 0  # What its ranges' room for unseen samples costs on held-out ones.

    def after(self, step: str, plan: Plan, network: Network | None = None) -> "TuningState":
        steps = tuple(dict.fromkeys((*self.steps, step)))
        return TuningState(network or self.network, plan, steps, self.headroom_db)

    def write(self, scorer: Scorer) -> tuple[Written, Score]:
        """The score is that of the graph itself, read back, and not of the plan for it."""
        graph = quantized_graph(self.network, self.plan)
        exact = Snapshot(float_listing(self.network, self.plan.exact), "exact")
        moved = Snapshot(float_listing(self.network, self.plan.rounded), "tuned")
        network = Network(labelled_copy(graph, moved.listing))
        score = scorer(network, network.untuned_plan())
        return Written(graph, (exact, moved), self.plan.gains), score

"""A cheaper retrace for ExecuTorch's passes.

Almost every pass rebuilds the whole graph, some a dozen times. Little of that time goes to
the pass: it goes to inferring the same shapes again, to copying each node's history, and to
generating Python code that is never run. We run subclasses that skip this, so ExecuTorch's own
classes stay as they are for anyone else in the process.
"""

from collections.abc import Callable
from copy import copy, deepcopy
from functools import cache
from typing import Any

import torch
from executorch.exir.pass_base import ExportPass, NodeMetadata, ProxyValue
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import Graph, GraphModule, Proxy
from torch.fx._lazy_graph_module import _LazyGraphModule
from torch.fx.node import map_aggregate
from torch.fx.passes.infra.pass_base import PassResult
from torch.fx.proxy import _COPY_META_FIELDS

from armsdk.lower.graph.inference import PLAIN, infer
from armsdk.lower.graph.internals import PassRoot, arm_passes, inherit_substitutions, rebound
from armsdk.lower.graph.origin import track_origins


@cache
def fast(stock: type, *mixins: type) -> type:
    """A pass that gives the graphs of `stock` in less time. Only Arm's passes take the mixins."""
    bases = (*mixins, _FastArmPass) if issubclass(stock, arm_passes.ArmPass) else (_FastPass,)
    subclass = type(stock.__name__, (stock, *bases), {})  # Arm checks their order by name.
    inherit_substitutions(subclass)
    return subclass


def building(function: Any, choose: Callable[[type], type] = fast) -> Any:
    """A copy of `function` that builds `choose(cls)` wherever it would build the pass `cls`."""
    named = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    passes = {n: x for n, x in named.items() if isinstance(x, type) and issubclass(x, ExportPass)}
    return rebound(function, **{name: choose(stock) for name, stock in passes.items()})


def working_copy(module: GraphModule) -> GraphModule:
    """It shares the weights, and generates its code only if it is called."""
    result = _LazyGraphModule(module, deepcopy(module.graph))
    result.meta = module.meta.copy()
    track_origins(result)
    return result


class _FastPass(PassRoot):
    def add_node(
        self,
        kind: str,
        target: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        meta: NodeMetadata,
    ) -> ProxyValue:
        tracer = self.tracer

        def argument(value: Any) -> Any:
            if isinstance(value, ProxyValue):
                return value.node
            return value if isinstance(value, PLAIN) else tracer.create_arg(value)

        if kind == "output":
            result = map_aggregate(args[0], _data)
        else:
            result = infer(tracer.fake_tensor_mode, target, *map_aggregate((args, kwargs), _data))
        arguments = map_aggregate((args, kwargs), argument)
        node = tracer.graph.create_node(kind, target, *arguments, _name_for(target))
        source = tracer.source_node.meta
        inherited = (source.keys() & _COPY_META_FIELDS) - meta.data.keys()
        node.meta.update({field: copy(source[field]) for field in inherited})
        node.meta.update(meta.data)
        if isinstance(result, FakeTensor):
            node.meta.update(val=result, tensor_meta=None)
        else:
            tracer.set_metadata(node, result)
        return ProxyValue(result, Proxy(node, tracer))

    def placeholder(self, name: str, value: Any, meta: NodeMetadata) -> ProxyValue:
        node = self.tracer.graph.placeholder(name)
        node.meta = meta.data | {"val": value}
        return ProxyValue(value, Proxy(node, self.tracer))

    def call_submodule(self, module: GraphModule, inputs: tuple[Any, ...]) -> PassResult:
        """Feed each node to the pass."""
        outer = self.tracer
        self.tracer = tracer = self.ExportTracer(self, module.graph._codegen)
        tracer.fake_tensor_mode = outer.fake_tensor_mode
        interpreter = self.ExportInterpreter(self, module)
        interpreter.args_iter = map(_data, inputs)
        for node in module.graph.nodes:
            interpreter.node = tracer.source_node = node
            args, kwargs = interpreter.fetch_args_kwargs_from_env(node)
            interpreter.env[node] = getattr(interpreter, node.op)(node.target, args, kwargs)
        result = _LazyGraphModule(tracer.root, tracer.graph)
        result.meta = module.meta.copy()
        track_origins(result)
        self.tracer = outer
        return PassResult(result, True)


class _FastArmPass(arm_passes.ArmPass, _FastPass):  # type: ignore[misc]
    def call_operator(
        self, op: Any, args: Any, kwargs: Any, meta: NodeMetadata, updated: bool = False
    ) -> ProxyValue:
        """`updated` only asks to format Python's whole stack, and to add a line of it to `meta`."""
        return super().call_operator(op, args, kwargs, meta)


@cache
def _name_for(target: Any) -> str:
    """The one that ExecuTorch would give a call, before it is made unique."""
    is_aten = isinstance(target, torch._ops.OpOverload)
    return str(Graph()._target_to_str(target.overloadpacket.__name__ if is_aten else target))


def _data(value: Any) -> Any:
    return value.data if isinstance(value, ProxyValue) else value

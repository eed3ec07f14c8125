"""A cheaper retrace for ExecuTorch's passes.

Almost every pass rebuilds the whole graph, some a dozen times. Little of that time goes to
the pass: it goes to inferring the same shapes again, to copying each node's history, and to
generating Python code that is never run. Passes build other passes inside themselves, so no
subclass reaches them all; `fast_retracing` swaps three methods of their base class instead.
"""

import gc
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from executorch.exir.delegate import executorch_call_delegate
from executorch.exir.pass_base import NodeMetadata, ProxyValue, _ExportPassBase
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, in_kernel_invocation_manager
from torch.fx import GraphModule, Proxy
from torch.fx._lazy_graph_module import _LazyGraphModule
from torch.fx.graph import CodeGen
from torch.fx.node import map_aggregate
from torch.fx.passes.infra.pass_base import PassResult
from torch.fx.proxy import _COPY_META_FIELDS

from armsdk.lower.graph.origin import track_origins

_PLAIN = (bool, int, float, str, type(None), torch.dtype, torch.device, torch.memory_format)
_CPU = torch.device("cpu")


class _Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    def tensor(self, mode: FakeTensorMode) -> FakeTensor:
        with in_kernel_invocation_manager(mode):
            empty = torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device="meta")
        return FakeTensor(mode, empty, _CPU)


_results: dict[Hashable, _Layout] = {}  # By operator and arguments, for one `fast_retracing`.


class _NotMemorableError(Exception):
    """A value is more than its layout: it has data, or a size that is not known."""


@contextmanager
def fast_retracing() -> Iterator[None]:
    """Within this context, passes give the same graphs in less time."""
    collecting = gc.isenabled()
    gc.disable()  # New nodes keep triggering collections, and each walks all of PyTorch's heap.
    try:
        with patch.multiple(
            _ExportPassBase, __init__=_initialize, _fx=_emit, call_submodule=_retrace
        ):
            yield
    finally:
        _results.clear()
        if collecting:
            gc.enable()


def infer(mode: FakeTensorMode, target: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """The fake result of a call, without running it if an equal call was seen before."""
    key = None
    with suppress(_NotMemorableError):
        key = (target, _key(args), _key(list(kwargs.items())))
    if key in _results:
        return _results[key].tensor(mode)
    result = target(*args, **kwargs)
    if key is not None and _is_pure(target) and (layout := _layout(result)):
        _results[key] = layout
    return result


def _layout(value: Any) -> _Layout | None:
    if not isinstance(value, FakeTensor):
        return None
    if value.constant is not None or value._has_symbolic_sizes_strides:
        return None
    return _Layout(tuple(value.shape), value.stride(), value.dtype)


def _key(value: Any) -> Hashable:
    if isinstance(value, _PLAIN):
        return type(value).__name__, value  # 1, 1.0 and True are equal, but promote differently.
    if isinstance(value, list | tuple):
        return tuple(map(_key, value))
    if layout := _layout(value):
        return layout
    raise _NotMemorableError


def _is_pure(target: Any) -> bool:
    schema = getattr(target, "_schema", None)
    return schema is not None and all(arg.alias_info is None for arg in schema.arguments)


def _initialize(self: Any) -> None:
    """As _ExportPassBase.__init__, without the interpreter that only its _fx uses."""
    self.tracer = self.ExportTracer(self, CodeGen())
    self.fake_tensor_mode = None
    self._initialized = True


def _emit(
    self: Any,
    kind: str,
    target: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    meta: NodeMetadata,
) -> ProxyValue:
    """Add a call to the new graph, as _ExportPassBase._fx does."""
    tracer = self.tracer

    def argument(value: Any) -> Any:
        if isinstance(value, ProxyValue):
            return value.node
        return value if isinstance(value, _PLAIN) else tracer.create_arg(value)

    if kind == "output":
        result = map_aggregate(args[0], _data)
    elif target is executorch_call_delegate:
        result = meta["val"]  # Or else its whole graph would be run.
    else:
        result = infer(tracer.fake_tensor_mode, target, *map_aggregate((args, kwargs), _data))
    name = None
    if isinstance(target, torch._ops.OpOverload):
        name = tracer.graph._target_to_str(target.overloadpacket.__name__)
    node = tracer.graph.create_node(kind, target, *map_aggregate((args, kwargs), argument), name)
    source = tracer.source_node.meta
    inherited = (source.keys() & _COPY_META_FIELDS) - meta.data.keys()
    node.meta.update({field: copy(source[field]) for field in inherited})
    node.meta.update(meta.data)
    if isinstance(result, FakeTensor):
        node.meta.update(val=result, tensor_meta=None)
    else:
        tracer.set_metadata(node, result)
    return ProxyValue(result, Proxy(node, tracer))


def _data(value: Any) -> Any:
    return value.data if isinstance(value, ProxyValue) else value


def _retrace(self: Any, module: GraphModule, inputs: tuple[Any, ...]) -> PassResult:
    """Feed each node to the pass, as _ExportPassBase.call_submodule does."""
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

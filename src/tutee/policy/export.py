"""ONNX export, by tracing the very function that a policy runs on NumPy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tutee.errors import RunError
from tutee.policy.normaliser import Normaliser
from tutee.spaces import Spaces

# The onnx package defaults to its newest versions, which runtimes refuse for a while. These are from 2022.
OPSET, IR_VERSION = 17, 8


@dataclass(frozen=True)
class Symbol:
    """A value in the graph. Arithmetic on it adds nodes."""

    graph: "Tracer"
    name: str
    dtype: Any = np.float32

    @property
    def shape(self) -> tuple[int, ...]:
        """For a batch of one."""
        return tuple(self.graph.examples[self.name].shape)

    def astype(self, dtype: Any) -> "Symbol":
        assert dtype == self.dtype
        return self

    def reshape(self, *shape: int) -> "Symbol":
        """The batch must lie in the axis that is given as −1."""
        return self.graph.node("Reshape", self, self.graph.constant(shape, np.int64))

    def transpose(self, *axes: int) -> "Symbol":
        return self.graph.node("Transpose", self, perm=axes)

    def __add__(self, other: Any) -> "Symbol":
        return self.graph.node("Add", self, other)

    def __sub__(self, other: Any) -> "Symbol":
        return self.graph.node("Sub", self, other)

    def __mul__(self, other: Any) -> "Symbol":
        return self.graph.node("Mul", self, other)

    def __matmul__(self, other: Any) -> "Symbol":
        return self.graph.node("MatMul", self, other)

    def __getitem__(self, index: tuple[Any, ...]) -> "Symbol":
        """Only ``[..., start:stop]``, with one slice or more."""
        cuts = index[1:]
        limits = [cut.start or 0 for cut in cuts], [cut.stop for cut in cuts], range(-len(cuts), 0)
        return self.graph.node("Slice", self, *(self.graph.constant(limit, np.int64) for limit in limits))


class Tracer:
    """The few NumPy functions that policies use, as ONNX nodes."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.examples: dict[str, Any] = {}
        """A value for each symbol, which gives its shape."""

    def input(self, name: str, size: int) -> Symbol:
        self.examples[name] = np.zeros((1, size), np.float32)
        return Symbol(self, name)

    def node(self, operator: str, first: Symbol, *others: Any, dtype: Any = None, **attributes: Any) -> Symbol:
        names = [(x if isinstance(x, Symbol) else self.constant(x, first.dtype)).name for x in (first, *others)]
        result = Symbol(self, f"{operator}_{len(self.nodes)}", dtype or first.dtype)
        self.nodes.append(helper.make_node(operator, names, [result.name], **attributes))
        self.examples[result.name] = ReferenceEvaluator(self.nodes[-1]).run(None, self.examples)[0]  # type: ignore[index]
        return result

    def constant(self, value: Any, dtype: Any) -> Symbol:
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), f"constant_{len(self.constants)}"))
        self.examples[self.constants[-1].name] = np.asarray(value, dtype)
        return Symbol(self, self.constants[-1].name, dtype)

    def matmul(self, weight: Any, value: Symbol) -> Symbol:
        return self.constant(weight, value.dtype) @ value

    def concatenate(self, values: Sequence[Symbol], axis: int) -> Symbol:
        return self.node("Concat", *values, axis=axis)

    def pad(self, value: Symbol, widths: Any) -> Symbol:
        return self.node("Pad", value, self.constant(np.transpose(widths).ravel(), np.int64))

    def exp(self, value: Symbol) -> Symbol:
        return self.node("Exp", value)

    def log(self, value: Symbol) -> Symbol:
        return self.node("Log", value)

    def tanh(self, value: Symbol) -> Symbol:
        return self.node("Tanh", value)

    def minimum(self, value: Symbol, other: Any) -> Symbol:
        return self.node("Min", value, other)

    def maximum(self, value: Symbol, other: Any) -> Symbol:
        return self.node("Max", value, other)

    def argmax(self, value: Symbol, axis: int) -> Symbol:
        return self.node("ArgMax", value, dtype=np.int64, axis=axis, keepdims=0)


def _metadata(spaces: Spaces) -> dict[str, Any]:
    """Where each part of the observation lies in the input, and what the output means."""
    parts, start = [], 0
    for part in spaces.observations.parts:
        kind = {"choices": part.choices, "first": part.first} if part.choices else {"shape": part.shape}
        parts.append({"path": part.path, "start": start, "size": part.size} | kind)
        start += part.size
    actions = spaces.actions
    fields = ("choices", "first") if actions.choices else ("low", "high", "shape")
    labels = {name: value for name, value in (("names", actions.names), ("units", actions.units)) if value}
    action = {name: getattr(actions, name) for name in fields} | labels
    return {"observation": parts, "action": action, "control_period": spaces.period}


def to_onnx(act: Callable[..., Any], spaces: Spaces, normaliser: Normaliser) -> bytes:
    """Trace ``act(flat, xp)`` into a model whose metadata describes its input and output."""
    tracer, size, actions = Tracer(), spaces.observations.size, spaces.actions
    result = act(tracer.input("observation", size), tracer)
    tracer.nodes.append(helper.make_node("Identity", [result.name], ["action"]))
    kind, shape = (TensorProto.INT64, []) if actions.choices else (TensorProto.FLOAT, [actions.size])
    graph = helper.make_graph(
        tracer.nodes,
        "policy",
        [helper.make_tensor_value_info("observation", TensorProto.FLOAT, ["batch", size])],
        [helper.make_tensor_value_info("action", kind, ["batch", *shape])],
        tracer.constants,
    )
    model = helper.make_model(
        graph, producer_name="tutee", ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)]
    )
    helper.set_model_props(model, {key: msgspec.json.encode(x).decode() for key, x in _metadata(spaces).items() if x})
    onnx.checker.check_model(model, full_check=True)

    spread = np.random.default_rng(0).standard_normal((16, size), np.float32)
    probe = normaliser.mean + spread / normaliser.scale
    (exported,) = ReferenceEvaluator(model).run(None, {"observation": probe})
    if not np.allclose(actions.unit(exported), actions.unit(act(probe)), atol=1e-4):
        raise RunError("The ONNX model disagrees with the policy, so it was not written. Please report this.")
    encoded: bytes = model.SerializeToString()
    return encoded

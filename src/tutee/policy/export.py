"""ONNX export, by tracing the very function that a policy runs on NumPy."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tutee.arrays import Array, Namespace, Tensor
from tutee.errors import RunError
from tutee.policy.program import ELEMENTWISE, REDUCTIONS, Operation, Program
from tutee.policy.tracing import trace
from tutee.spaces import Part, Spaces

# The onnx package defaults to its newest versions, which runtimes refuse for a while. These are from 2022.
OPSET, IR_VERSION = 17, 8

Act = Callable[[Tensor, Tensor, Namespace], tuple[Tensor, Tensor]]
"""From a state and flat observations to the next state and physical actions."""


class _Graph:
    """The ONNX nodes of a program. What no result needs is left out."""

    def __init__(self, program: Program, constants: Sequence[Array], inputs: Sequence[str]):
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._weights: dict[int, str] = {}
        needed, names = set(program.results), dict(enumerate(inputs))
        placed = list(enumerate(program.operations, start=len(inputs)))
        for place, operation in reversed(placed):
            needed.update(operation.sources if place in needed else ())
        for place, operation in placed:
            if place in needed:
                given = [names[i] if i >= 0 else self._weight(constants[~i]) for i in operation.sources]
                names[place] = self._convert(operation, given)
        self.results = [names[place] for place in program.results]

    def node(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [name or f"{operator}_{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def constant(self, value: object, dtype: type = np.int64) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), f"constant_{len(self.constants)}"))
        return str(self.constants[-1].name)

    def _weight(self, values: Array) -> str:
        """An array that a network uses several times, as in a loop, is stored once."""
        if id(values) not in self._weights:
            self._weights[id(values)] = self.constant(values, np.float32)
        return self._weights[id(values)]

    def _convert(self, operation: Operation, given: Sequence[str]) -> str:
        (name, _, options), node, constant = operation, self.node, self.constant
        match name:
            case "greater":
                return node("Cast", node("Greater", *given), to=TensorProto.FLOAT)
            case "where":
                return node("Where", node("Greater", given[0], constant(0, np.float32)), *given[1:])
            case "argmax":
                return node("Cast", node("ArgMax", *given, axis=options[0]), to=TensorProto.FLOAT)
            case "reshape":
                return node("Reshape", *given, constant(options))
            case "transpose":
                return node("Transpose", *given, perm=options)
            case "concatenate":
                return node("Concat", *given, axis=options[0])
            case "pad":
                return node("Pad", *given, constant(options[::2] + options[1::2]))
            case "slice":
                limits = options[::3], options[1::3], range(len(options) // 3), options[2::3]
                return node("Slice", *given, *map(constant, limits))
            case "take":
                return node("Gather", *given, constant(options[1:]), axis=options[0])
            case "sum":
                return node("ReduceSum", *given, constant(options))
        return node(REDUCTIONS[name], *given, axes=options) if name in REDUCTIONS else node(ELEMENTWISE[name], *given)


def _layout(parts: Sequence[Part]) -> list[dict[str, object]]:
    described, start = [], 0
    for part in parts:
        kind = {"choices": part.choices, "first": part.first} if part.choices else {"shape": part.shape}
        described.append({"path": part.path, "start": start, "size": part.size} | kind)
        start += part.size
    return described


def _metadata(spaces: Spaces) -> dict[str, object]:
    """Where each part of the observation lies in the input, and what the output means."""
    actions, (first, *_) = spaces.actions, spaces.actions.parts
    action: dict[str, object] = {"low": actions.low, "high": actions.high}
    action |= {"parts": _layout(actions.parts)} if first.path else {"shape": first.shape}
    action |= {} if actions.is_continuous else {"choices": actions.choices}
    if _is_one_choice(spaces):
        action = {"choices": actions.choices[0], "first": int(actions.low[0])}
    labels = {name: value for name, value in (("names", actions.names), ("units", actions.units)) if value}
    return {
        "observation": _layout(spaces.observations.parts),
        "action": action | labels,
        "control_period": spaces.period,
    }


def _is_one_choice(spaces: Spaces) -> bool:
    return spaces.actions.parts == (Part(()),) and not spaces.actions.is_continuous


def to_onnx(act: Act, spaces: Spaces, state_size: int, probes: Array) -> bytes:
    """Trace ``act`` into a model that describes itself, and check it on some steps of observations, ``probes``."""
    size, actions, declare = spaces.observations.size, spaces.actions, helper.make_tensor_value_info
    graph = _Graph(*trace(act, [(state_size,), (size,)]), ["state", "observation"])
    later, action = graph.results
    kind, shape = TensorProto.INT64 if all(actions.choices) else TensorProto.FLOAT, ["batch", actions.width]
    if _is_one_choice(spaces):
        action, shape = graph.node("Reshape", action, graph.constant([-1])), ["batch"]
    inputs = [declare("observation", TensorProto.FLOAT, ["batch", size])]
    outputs = [declare(graph.node("Cast", action, name="action", to=kind), kind, shape)]  # type: ignore[arg-type]
    if state_size:
        inputs.append(declare("state", TensorProto.FLOAT, ["batch", state_size]))
        outputs.append(
            declare(graph.node("Identity", later, name="next_state"), TensorProto.FLOAT, ["batch", state_size])
        )
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.constants),
        producer_name="tutee",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    own = {key: msgspec.json.encode(x).decode() for key, x in _metadata(spaces).items() if x}
    helper.set_model_props(model, dict(spaces.metadata) | own)
    onnx.checker.check_model(model, full_check=True)

    evaluator, state = ReferenceEvaluator(model), np.zeros((probes.shape[1], state_size), np.float32)
    for probe in probes:
        exported: Any = evaluator.run(None, {"observation": probe, "state": state})
        state, ours = act(state, probe, np)
        pairs = [
            (actions.unit(exported[0].reshape(ours.shape)), actions.unit(ours)),
            *((x, state) for x in exported[1:]),
        ]
        if not all(np.allclose(*pair, rtol=1e-4, atol=1e-4) for pair in pairs):
            raise RunError("The ONNX model disagrees with the policy, so it was not written. Please report this.")
    encoded: bytes = model.SerializeToString()
    return encoded

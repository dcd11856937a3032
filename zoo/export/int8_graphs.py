"""Rewriting a model's ONNX graphs to multiply and look up int8 weights.

A product's input is quantised at run time with a scale for each row, so that an answer does not
depend on the rest of its batch. ONNX Runtime's own quantiser has one scale for the whole input.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from zoo.export.conversion import external_tensor
from zoo.export.int8_weights import Kind, part_shapes
from zoo.layers.fusion import MICROSOFT

_CONSTANTS = {
    "int8/last_axis": np.array([-1]),
    "int8/smallest": np.array(1e-30, np.float32),
    "int8/step": np.array(1 / 127, np.float32),
    "int8/one": np.array(1, np.float32),
    "int8/zero": np.array(128, np.uint8),  # the fast x86 kernels take unsigned inputs
}


def find_quantizable(models: Iterable[onnx.ModelProto]) -> dict[str, Kind]:
    """Return the kind of each matrix of the base that is only ever multiplied or looked up.

    The layers on top of the base stay float32: they are small, and they decide the answers.
    """
    uses: dict[str, set[Kind | None]] = defaultdict(set)
    for model in models:
        matrices = {t.name for t in model.graph.initializer if t.external_data and len(t.dims) == 2}
        for node in model.graph.node:
            weight, kind = _weight_use(node)
            for name in matrices.intersection(_inputs(node)):
                uses[name].add(kind if name == weight else None)
    only = {name: kinds.pop() for name, kinds in sorted(uses.items()) if len(kinds) == 1}
    return {name: kind for name, kind in only.items() if kind and name.startswith("base_")}


def _inputs(node: onnx.NodeProto) -> Iterator[str]:
    """Yield a node's inputs, and those of the nodes in its branches or its body."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _inputs(inner)


def _weight_use(node: onnx.NodeProto) -> tuple[str, Kind | None]:
    """Return the input that the node could take in int8, and its kind."""
    settings = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if node.op_type == "MatMul":
        return node.input[1], "kernel"
    if node.op_type == "Gemm" and len(node.input) == 2 and settings == {"transB": 1}:
        return node.input[1], "table"
    if node.op_type == "Gather" and not settings.get("axis"):
        return node.input[0], "table"
    return "", None


def quantize_graph(model: onnx.ModelProto, kinds: Mapping[str, Kind]) -> onnx.ModelProto:
    """Return a copy of `model` that takes the results of `quantize_weights` for these `kinds`."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    graph = result.graph
    del graph.node[:], graph.initializer[:]
    for tensor in model.graph.initializer:
        if tensor.name not in kinds:
            graph.initializer.append(tensor)
            continue
        for part, shape in part_shapes(kinds[tensor.name], tensor.dims).items():
            dtype = TensorProto.INT8 if part == "int8" else TensorProto.FLOAT
            graph.initializer.append(external_tensor(f"{tensor.name}/{part}", shape, dtype))
    for node in model.graph.node:
        if (weight := _weight_use(node)[0]) in kinds:
            _replace(graph, node, weight)
        else:
            graph.node.append(node)
    used = {name for node in graph.node for name in node.input}
    graph.initializer.extend(
        numpy_helper.from_array(value, name) for name, value in _CONSTANTS.items() if name in used
    )
    return result


def _replace(graph: onnx.GraphProto, node: onnx.NodeProto, weight: str) -> None:
    """Append the nodes that compute the output of `node` from the parts of `weight`."""
    int8, scales, mean, stddev = (f"{weight}/{x}" for x in ("int8", "scales", "mean", "stddev"))
    last_axis, smallest, step, one, zero = _CONSTANTS

    def op(operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"int8/{len(graph.node)}"
        graph.node.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def product(x: str, kernel: str) -> str:
        """Multiply [rows, inputs] by the kernel. A base's dense layers flatten their inputs."""
        highest, lowest = (op(f"Reduce{end}", x, last_axis, keepdims=0) for end in ("Max", "Min"))
        steps = op("Mul", op("Max", highest, op("Neg", lowest), smallest), step)
        rows = op("QuantizeLinear", x, steps, op("Expand", zero, op("Shape", steps)), axis=0)
        y = op("MatMulIntegerToFloat", rows, kernel, one, scales, zero, domain=MICROSOFT)
        return op("Mul", y, op("Unsqueeze", steps, last_axis))

    if node.op_type == "MatMul":
        product(node.input[0], int8)
    elif node.op_type == "Gemm":  # ONNX Runtime transposes the table once, when it loads it
        x = node.input[0]
        centered = product(op("Mul", x, stddev), op("Transpose", int8))
        op("Add", centered, op("ReduceSum", op("Mul", x, mean), last_axis))
    else:
        ids = node.input[1]
        rows = op("Cast", op("Gather", int8, ids), to=TensorProto.FLOAT)
        rows = op("Mul", rows, op("Unsqueeze", op("Gather", scales, ids), last_axis))
        op("Add", op("Mul", rows, stddev), mean)
    graph.node[-1].output[0] = node.output[0]

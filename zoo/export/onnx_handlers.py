"""Conversions for fused operators, and for the operations that tf2onnx lacks or gets wrong."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto
from tf2onnx.onnx_opset.tensor import StridedSlice
from tf2onnx.utils import make_name

from zoo.layers.fusion import FusedOp


def handlers(fused: Mapping[str, FusedOp]) -> dict[str, tuple[Any, list[Any]]]:
    """Return tf2onnx's `custom_op_handlers`. `fused` has the operators by function name."""

    def fuse(graph: Any, node: Any, *_: Any) -> None:
        traced_name = node.get_attr_str("f")
        operator = next(op for name, op in fused.items() if f"_{name}_" in traced_name)
        node.attr.clear()
        node.type, node.domain = operator.name, operator.domain
        for key, value in operator.attributes.items():
            node.set_attr(key, value)

    table = {
        "PartitionedCall": fuse,
        "SelectV2": _select,
        "Reshape": _reshape,
        "Transpose": _transpose,
        "StridedSlice": _subscript,
        "EnsureShape": _identity,
        "Log1p": _log1p,
        "Erfc": _erfc,
        "UnsortedSegmentSum": _segment_sum,
    }
    return {name: (handler, []) for name, handler in table.items()}


def _select(graph: Any, node: Any, *_: Any) -> None:
    """Convert to Where. tf2onnx multiplies by the condition, which turns an infinity into NaN."""
    if graph.get_dtype(node.output[0]) != TensorProto.BOOL:
        node.type = "Where"
        return
    condition, if_true, if_false = node.input  # ONNX Runtime's Where takes no booleans
    negated = graph.make_node("Not", [condition]).output[0]
    halves = [graph.make_node("And", pair) for pair in ([condition, if_true], [negated, if_false])]
    node.type = "Or"
    graph.replace_inputs(node, [half.output[0] for half in halves])


def _reshape(graph: Any, node: Any, *_: Any) -> None:
    """Convert to a Reshape in which a size of 0 means 0, as it does in TensorFlow."""
    graph.insert_new_node_on_input(node, "Cast", node.input[1], input_index=1, to=TensorProto.INT64)
    node.set_attr("allowzero", 1)


def _transpose(graph: Any, node: Any, *_: Any) -> None:
    """Convert a transposition. One that keeps the order, as in tf.tensordot, would still copy."""
    order = node.inputs[1].get_tensor_value()
    graph.remove_input(node, node.input[1], 1)
    if order == sorted(order):
        node.type = "Identity"
    else:
        node.set_attr("perm", order)


def _subscript(graph: Any, node: Any, *_: Any) -> None:
    """Convert a subscript of only `:`, None and constant indices without tf2onnx's extra copy."""
    masks = ("new_axis", "shrink_axis", "begin", "end")
    new, index, no_begin, no_end = (node.get_attr_value(f"{name}_mask", 0) for name in masks)
    begins, _, strides = (each.is_const() and each.get_tensor_value() for each in node.inputs[1:])
    simple = new | index | (no_begin & no_end)
    if not (begins and strides) or set(strides) != {1} or simple != 2 ** len(begins) - 1:
        StridedSlice.version_13(graph, node)
        return
    result, axis, new_axes = node.input[0], 0, list[int]()
    for place, begin in enumerate(begins):
        if new >> place & 1:
            new_axes.append(axis + len(new_axes))
        elif index >> place & 1:
            inputs = [result, _constant(graph, begin, "int64")]
            result = graph.make_node("Gather", inputs, attr={"axis": axis}).output[0]
        else:
            axis += 1
    node.attr.clear()
    node.type = "Unsqueeze" if new_axes else "Identity"
    graph.replace_inputs(
        node, [result, _constant(graph, new_axes, "int64")] if new_axes else [result]
    )


def _identity(graph: Any, node: Any, *_: Any) -> None:
    node.type = "Identity"


def _log1p(graph: Any, node: Any, *_: Any) -> None:
    node.type = "Log"
    graph.replace_inputs(
        node, graph.make_node("Add", [node.input[0], _constant(graph, 1, "float32")]).output
    )


def _erfc(graph: Any, node: Any, *_: Any) -> None:
    erf = graph.make_node("Erf", node.input).output[0]
    node.type = "Sub"
    graph.replace_inputs(node, [_constant(graph, 1, "float32"), erf])


def _segment_sum(graph: Any, node: Any, *_: Any) -> None:
    """Convert a sum of single floats by segment to a scatter. tf2onnx sorts them instead."""
    values, segments, count = node.input

    def as_column(integers: str) -> str:
        wide = graph.make_node("Cast", [integers], attr={"to": TensorProto.INT64}).output[0]
        return graph.make_node("Unsqueeze", [wide, _constant(graph, [-1], "int64")]).output[0]

    zeros = graph.make_node("ConstantOfShape", [as_column(count)]).output[0]
    node.type = "ScatterND"
    graph.replace_inputs(node, [zeros, as_column(segments), values])
    node.set_attr("reduction", "add")


def _constant(graph: Any, value: Any, dtype: str) -> str:
    return graph.make_const(make_name("constant"), np.array(value, dtype)).output[0]

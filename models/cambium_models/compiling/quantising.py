"""This turns a float32 graph's products with weights into int8 ones.

A whole activation shares one int8 scale, so a few large values would round the others to nothing. They are scaled
away first. After a layer norm they sit in fixed channels; inside the feed-forward block they sit in a few tokens.
"""

import copy
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from cambium_models.compiling.graph import FUSED, Writer
from cambium_models.running.runtime import INPUT, open_session
from cambium_models.vectors import Floats

_MOVED = 0.6  # the share, as an exponent, of a channel's size that moves to the weights


def channel_peaks(graph: Any, samples: list[list[int]]) -> dict[str, Floats]:
    """Return the largest size of each channel on the sample texts, for each layer norm that feeds a product."""
    normed = {node.output[0] for node in graph.graph.node if node.op_type.endswith("LayerNormalization")}
    names = sorted(normed & {node.input[0] for node in graph.graph.node if _is_weighted(node)})
    probe = copy.deepcopy(graph)
    probe.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
    session = open_session(probe.SerializeToString())
    peaks: dict[str, Any] = dict.fromkeys(names, 0.0)
    for token_ids in samples if names else ():
        activations = session.run(names, {INPUT: np.array([token_ids], dtype=np.int64)})
        for name, values in zip(names, activations, strict=True):
            peaks[name] = np.maximum(peaks[name], np.abs(values).reshape(-1, values.shape[-1]).max(axis=0))
    return peaks


def quantised(original: Any, peaks: dict[str, Floats], largest: int) -> Any:
    """Return the same function, with weights that are whole numbers up to `largest`."""
    matrices = {tensor.name: tensor for tensor in original.graph.initializer if len(tensor.dims) == 2}
    writer = Writer("quantised")
    for node in original.graph.node:
        if _is_weighted(node) and node.input[1] in matrices:
            _replace(writer, node, numpy_helper.to_array(matrices[node.input[1]]), peaks.get(node.input[0]), largest)
            writer.nodes[-1].output[:] = node.output
        else:
            writer.nodes.append(node)
    replaced = {node.input[1] for node in original.graph.node if _is_weighted(node)}
    replaced -= {name for node in writer.nodes for name in node.input}
    kept = [tensor for tensor in original.graph.initializer if tensor.name not in replaced]
    graph = helper.make_graph(
        writer.nodes, original.graph.name, original.graph.input, original.graph.output, kept + writer.constants
    )
    return helper.make_model(graph, opset_imports=original.opset_import, ir_version=original.ir_version)


def _is_weighted(node: Any) -> bool:
    # The int8 attention takes nothing after a mask, such as a bias for each pair of places.
    return bool(node.op_type == "MatMul" or (node.op_type == "Attention" and not any(node.input[4:])))


def _replace(writer: Writer, node: Any, weights: Floats, peaks: Floats | None, largest: int) -> None:
    given, token_peaks = node.input[0], ""
    if peaks is not None:  # move part of each channel's size from the activation into the weights
        moved = np.maximum(peaks, 1e-2) ** _MOVED / np.maximum(np.abs(weights).max(axis=1), 1e-4) ** (1 - _MOVED)
        given, weights = writer.add("Mul", given, 1 / moved), weights * moved[:, None]
    elif node.op_type == "MatMul" and weights.shape[0] > weights.shape[1]:  # divide each token by its own peak
        token_peaks = writer.add("ReduceMax", writer.add("Abs", given), axes=[-1])
        token_peaks = writer.add("Add", token_peaks, np.float32(1e-6))
        given = writer.add("Mul", given, writer.add("Reciprocal", token_peaks))
    scales = np.maximum(np.abs(weights).max(axis=0), 1e-12) / largest
    whole = np.rint(weights / scales).astype(np.int8)
    if node.op_type == "MatMul":
        product = writer.add("DynamicQuantizeMatMul", given, whole, scales, domain=FUSED)
        if token_peaks:
            writer.add("Mul", product, token_peaks)
    else:
        rounded, scale, zero = writer.add_several(3, "DynamicQuantizeLinear", given)
        bias, mask = [*node.input[2:], ""][:2]
        options = {option.name: helper.get_attribute_value(option) for option in node.attribute}
        writer.add("QAttention", rounded, whole, bias, scale, scales, mask, zero, domain=FUSED, **options)

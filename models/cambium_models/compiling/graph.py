"""From a sentence-transformers model to ONNX graphs: exported, fused, then quantised."""

import copy
import io
import logging
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model

from cambium_models.running.runtime import open_session

_WEIGHTED = ("MatMul", "Attention")
_MOVED = 0.6  # the share, as an exponent, of a channel's size that moves to the weights


def export(loaded: Any, token_ids: list[int]) -> Any:
    """A graph from one text's token ids to its vector, pooling and all."""

    class Whole(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.loaded = loaded

        def forward(self, input_ids: Any) -> Any:
            features = {"input_ids": input_ids, "attention_mask": torch.ones_like(input_ids)}
            return self.loaded(features)["sentence_embedding"]

    written = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # the check on real texts judges the trace
        torch.onnx.export(
            Whole().eval(),
            (torch.tensor([token_ids]),),
            written,
            input_names=["input_ids"],
            output_names=["vector"],
            dynamic_axes={"input_ids": {0: "batch", 1: "tokens"}},
            opset_version=17,
            dynamo=False,
        )
    return onnx.load_from_string(written.getvalue())


def fuse(graph: Any, config: Any) -> Any:
    options = FusionOptions("bert")
    options.enable_embed_layer_norm = False  # the embedding table is halved instead
    fused = optimize_model(
        copy.deepcopy(graph),
        num_heads=config.num_attention_heads,
        hidden_size=config.hidden_size,
        optimization_options=options,
        opt_level=0,
    )
    fused.topological_sort()
    if all(opset.domain != "com.microsoft" for opset in fused.model.opset_import):
        fused.model.opset_import.append(helper.make_opsetid("com.microsoft", 1))  # the fused operators' own
    return fused.model


def halve_embeddings(graph: Any) -> None:
    """Keep the token table, most of a small model's memory, in float16."""
    table = max(graph.graph.initializer, key=lambda tensor: int(np.prod(tensor.dims)))
    users = [(place, node) for place, node in enumerate(graph.graph.node) if table.name in node.input]
    if len(users) != 1 or users[0][1].op_type != "Gather":
        return
    place, lookup = users[0]
    table.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(table).astype(np.float16), table.name))
    wide, lookup.output[0] = lookup.output[0], f"{lookup.output[0]}_half"
    graph.graph.node.insert(place + 1, helper.make_node("Cast", [lookup.output[0]], [wide], to=onnx.TensorProto.FLOAT))


def quantise(graph: Any, samples: list[list[int]], target: Path, *, seven_bit: bool) -> None:
    """Write the graph with int8 weights. Seven bits keep CPUs without VNNI from saturating."""
    levelled = _levelled(graph, samples)
    logging.disable(logging.WARNING)  # the quantiser warns on the root logger about tensors that it need not touch
    try:
        _quantise(levelled, target, seven_bit)
    finally:
        logging.disable(logging.NOTSET)


def _quantise(graph: Any, target: Path, seven_bit: bool) -> None:
    quantize_dynamic(
        graph,
        target,
        op_types_to_quantize=list(_WEIGHTED),
        per_channel=True,
        reduce_range=seven_bit,
        weight_type=QuantType.QInt8,
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )


def _levelled(original: Any, samples: list[list[int]]) -> Any:
    """The same function, with its outliers scaled away before each int8 product.

    A whole activation shares one int8 scale, so a few large values would round the others to nothing. After a layer
    norm they sit in fixed channels; inside the feed-forward block they sit in a few tokens.
    """
    graph = copy.deepcopy(original)
    uses = Counter(name for node in graph.graph.node for name in node.input)
    weights = {tensor.name: tensor for tensor in graph.graph.initializer if len(tensor.dims) == 2}
    normed = {node.output[0] for node in graph.graph.node if node.op_type.endswith("LayerNormalization")}

    def weight_of(node: Any) -> Any:
        return weights.get(node.input[1]) if node.op_type in _WEIGHTED and uses[node.input[1]] == 1 else None

    inputs = {node.input[0] for node in graph.graph.node if weight_of(node) is not None}
    peaks = _channel_peaks(graph, sorted(inputs & normed), samples)
    graph.graph.initializer.append(numpy_helper.from_array(np.array(1e-6, dtype=np.float32), "least_peak"))
    nodes = []
    for node in map(copy.deepcopy, graph.graph.node):
        weight = weight_of(node)
        if weight is not None and node.input[0] in normed:
            nodes += _levelled_by_channel(graph, node, weight, peaks[node.input[0]])
        elif weight is not None and node.op_type == "MatMul" and weight.dims[0] > weight.dims[1]:
            nodes += _levelled_by_token(node)
        else:
            nodes.append(node)
    del graph.graph.node[:]
    graph.graph.node.extend(nodes)
    return graph


def _levelled_by_channel(graph: Any, node: Any, weight: Any, peaks: Any) -> list[Any]:
    """Move part of each channel's size from the activation into the weights."""
    name, values = weight.name, numpy_helper.to_array(weight)
    scale = np.maximum(peaks, 1e-2) ** _MOVED / np.maximum(np.abs(values).max(axis=1), 1e-4) ** (1 - _MOVED)
    weight.CopyFrom(numpy_helper.from_array((values * scale[:, None]).astype(np.float32), name))
    graph.graph.initializer.append(numpy_helper.from_array((1 / scale).astype(np.float32), f"{name}_damping"))
    damp = helper.make_node("Mul", [node.input[0], f"{name}_damping"], [f"{name}_in"])
    node.input[0] = f"{name}_in"
    return [damp, node]


def _levelled_by_token(node: Any) -> list[Any]:
    """Divide each token by its own peak, and multiply the product by it again."""
    name, given, result = node.input[1], node.input[0], node.output[0]
    node.input[0], node.output[0] = f"{name}_in", f"{name}_out"
    return [
        helper.make_node("Abs", [given], [f"{name}_size"]),
        helper.make_node("ReduceMax", [f"{name}_size"], [f"{name}_largest"], axes=[-1]),
        helper.make_node("Add", [f"{name}_largest", "least_peak"], [f"{name}_peak"]),
        helper.make_node("Reciprocal", [f"{name}_peak"], [f"{name}_damping"]),
        helper.make_node("Mul", [given, f"{name}_damping"], [f"{name}_in"]),
        node,
        helper.make_node("Mul", [f"{name}_out", f"{name}_peak"], [result]),
    ]


def _channel_peaks(graph: Any, names: list[str], samples: list[list[int]]) -> dict[str, Any]:
    probe = copy.deepcopy(graph)
    probe.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
    session = open_session(probe.SerializeToString())
    peaks: dict[str, Any] = dict.fromkeys(names, 0.0)
    for token_ids in samples:
        activations = session.run(names, {"input_ids": np.array([token_ids], dtype=np.int64)})
        for name, values in zip(names, activations, strict=True):
            peaks[name] = np.maximum(peaks[name], np.abs(values).reshape(-1, values.shape[-1]).max(axis=0))
    return peaks

"""This has torch trace the graph of any sentence-transformers model. It needs the `sentence-transformers` extra."""

import copy
import io
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model

from cambium_models.compiling.graph import FUSED, OPSET
from cambium_models.running.runtime import INPUT


def export(loaded: Any, token_ids: list[int]) -> Any:
    """Return a graph from one text's token ids to its vector, pooling and all."""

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
            input_names=[INPUT],
            output_names=["vector"],
            dynamic_axes={INPUT: {0: "batch", 1: "tokens"}},
            opset_version=OPSET,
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
    if all(opset.domain != FUSED for opset in fused.model.opset_import):
        fused.model.opset_import.append(helper.make_opsetid(FUSED, 1))
    _halve_embeddings(fused.model)
    return fused.model


def _halve_embeddings(graph: Any) -> None:
    """Keep the token table, most of a small model's memory, in float16."""
    table = max(graph.graph.initializer, key=lambda tensor: int(np.prod(tensor.dims)))
    users = [(place, node) for place, node in enumerate(graph.graph.node) if table.name in node.input]
    if len(users) != 1 or users[0][1].op_type != "Gather":
        return
    place, lookup = users[0]
    table.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(table).astype(np.float16), table.name))
    wide, lookup.output[0] = lookup.output[0], f"{lookup.output[0]}_half"
    graph.graph.node.insert(place + 1, helper.make_node("Cast", [lookup.output[0]], [wide], to=onnx.TensorProto.FLOAT))

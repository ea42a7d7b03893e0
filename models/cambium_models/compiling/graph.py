"""This builds ONNX graphs node by node, and writes them to disk."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.external_data_helper import set_external_data

from cambium_models.running.runtime import GRAPH_FILE, INPUT, WEIGHTS_FILE
from cambium_system import files

FUSED = "com.microsoft"  # the domain of ONNX Runtime's own operators
OPSET = 17
_PAGE = 65_536  # a multiple of every system's, so that each tensor can be mapped
_SMALL = 16_384  # bytes; smaller tensors stay in the graph


class Writer:
    """This collects a graph's nodes. An input is the name of an earlier result, or an array."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._prefix = prefix

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.add_several(1, operator, *inputs, **attributes)[0]

    def add_several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        names = [given if isinstance(given, str) else self.constant(given) for given in inputs]
        results = [f"{self._prefix}{len(self.nodes)}.{place}" for place in range(count)]
        self.nodes.append(helper.make_node(operator, names, results, **attributes))
        return results

    def constant(self, values: Any) -> str:
        name = f"{self._prefix}_constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def finish(self, vector: str) -> Any:
        """Return the graph from one text's token ids to `vector`."""
        token_ids = helper.make_tensor_value_info(INPUT, onnx.TensorProto.INT64, [1, "tokens"])
        result = helper.make_tensor_value_info(vector, onnx.TensorProto.FLOAT, [1, "width"])
        graph = helper.make_graph(self.nodes, "encoder", [token_ids], [result], self.constants)
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(FUSED, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def save(original: Any, folder: Path) -> None:
    """The weights go in a file of their own, which the runtime maps, so that processes share it."""
    graph = copy.deepcopy(original)
    blocks, offset = [], 0
    for tensor in graph.graph.initializer:
        if len(data := tensor.raw_data) >= _SMALL:
            set_external_data(tensor, WEIGHTS_FILE, offset, len(data))
            tensor.ClearField("raw_data")
            padding = -len(data) % _PAGE
            blocks += [data, bytes(padding)]
            offset += len(data) + padding
    files.replace(folder / WEIGHTS_FILE, blocks)  # never in place, since another process may have it mapped
    files.replace(folder / GRAPH_FILE, graph.SerializeToString())

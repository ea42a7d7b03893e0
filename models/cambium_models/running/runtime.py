"""A compiled model, served by ONNX Runtime without torch."""

from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from cambium_models.vectors import Floats, unit

GRAPH_FILE = "model.onnx"
TOKENIZER_FILE = "tokenizer.json"

onnxruntime.disable_telemetry_events()


def open_session(graph: Path | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # Texts run side by side, one on each core. For graphs this small that beats splitting each operator.
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # a plan for each text length would be kept for ever
    options.enable_cpu_mem_arena = False  # it would hold on to what the longest text needed
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class CompiledModel:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        self._session = open_session(folder / GRAPH_FILE)

    def embed(self, text: str) -> Floats:
        """One text at a time: int8 scales are chosen per run, so in a batch a vector would depend on its neighbours."""
        token_ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        return unit(self._session.run(None, {"input_ids": token_ids})[0][0])

    def knows(self, word: str) -> bool:
        """Whether the word is common enough to be one token, and so is unlikely to be a typo."""
        return len(self._tokenizer.encode(" " + word, add_special_tokens=False).ids) == 1

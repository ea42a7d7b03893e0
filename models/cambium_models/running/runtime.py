"""A compiled model, served by ONNX Runtime without torch."""

from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from cambium_models.manifest import PROBE
from cambium_models.vectors import Floats, unit

GRAPH_FILE = "model.onnx"
WEIGHTS_FILE = "weights.bin"
TOKENIZER_FILE = "tokenizer.json"
INPUT = "input_ids"
_SAME_ARITHMETIC = 0.9999

onnxruntime.disable_telemetry_events()


def open_session(graph: Path | bytes, *, widened: bool = False) -> onnxruntime.InferenceSession:
    """`widened` keeps int8 sums from overflowing on x86 without VNNI, at a cost in speed. Elsewhere it does nothing."""
    options = onnxruntime.SessionOptions()
    # Texts run side by side, one on each core. For graphs this small that beats splitting each operator.
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # a plan for each text length would be kept for ever
    options.enable_cpu_mem_arena = False  # it would hold on to what the longest text needed
    options.add_session_config_entry("session.x64quantprecision", str(int(widened)))
    # The fused operator takes many times as long as the sum and the norm that it would replace.
    unfused = ["SkipLayerNormFusion"]
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"], disabled_optimizers=unfused)


class CompiledModel:
    def __init__(self, folder: Path, probe: Floats | None = None) -> None:
        """`probe` is the vector that PROBE had where the model was prepared, which may be another kind of CPU."""
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        self._session = open_session(folder / GRAPH_FILE)
        if probe is not None and self.embed(PROBE) @ probe < _SAME_ARITHMETIC:
            self._session = open_session(folder / GRAPH_FILE, widened=True)

    def embed(self, text: str) -> Floats:
        """One text at a time: int8 scales are chosen per run, so in a batch a vector would depend on its neighbours."""
        token_ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        return unit(self._session.run(None, {INPUT: token_ids})[0][0])

    def knows(self, word: str) -> bool:
        return len(self._tokenizer.encode(" " + word, add_special_tokens=False).ids) == 1

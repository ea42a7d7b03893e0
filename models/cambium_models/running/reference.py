"""This runs a model by sentence-transformers, as the standard for compiled models and the way to run any other."""

import re
import threading
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from cambium_models.profiles import PROFILES, Model, ModelError
from cambium_models.vectors import Floats, unit

MAX_TOKENS = 512
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "*.onnx", "*.h5", "*.ot", "*.msgpack", "*.gguf"]
# A model runs without these, but gives other vectors. The cache also records which files a model does not have.
_DECISIVE = ("modules.json", "sentence_bert_config.json", "config_sentence_transformers.json", "tokenizer_config.json")
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")


def require(name: str, reason: str) -> None:
    if find_spec("sentence_transformers") is None:
        raise ModelError(
            f"{name} needs sentence-transformers, because {reason}. Install Cambium again with the extra of that "
            f"name, `cambium-recall[sentence-transformers]`, or set CAMBIUM_MODEL to one of {', '.join(PROFILES)}."
        )


def download(model: Model) -> Path:
    """Return the model's folder. A model that is whole in the hub's cache costs no request."""
    if model.is_folder:
        return Path(model.name)
    from huggingface_hub import get_cached_repo_tree, snapshot_download, try_to_load_from_cache
    from huggingface_hub.utils.tqdm import disable_progress_bars

    name = model.name if "/" in model.name else f"sentence-transformers/{model.name}"
    revision = model.revision or None

    def snapshot(*, cached: bool) -> Path:
        fetch = partial(snapshot_download, name, revision=revision, local_files_only=cached)
        folder = Path(str(fetch(ignore_patterns=[*_OTHER_RUNTIMES, "*.bin"])))
        if not any(folder.rglob("*.safetensors")):
            fetch(ignore_patterns=_OTHER_RUNTIMES)
        return folder

    with suppress(Exception):  # the hub's client raises its own errors, httpx's and the system's
        get_cached_repo_tree(name, revision=revision)  # without that list of files, a part would pass for the whole
        return snapshot(cached=True)
    disable_progress_bars()  # they would be drawn over the command's own
    try:
        folder = snapshot(cached=False)
    except Exception as error:
        reason = _CREDENTIALS.sub("", str(error).strip().partition("\n")[0])  # it may show a proxy's address
        raise ModelError(f"{name} could not be downloaded: {reason}") from error
    try:
        get_cached_repo_tree(name, revision=revision)
    except Exception:  # the hub is out of reach, and another program cached the files without their list
        if missing := [file for file in _DECISIVE if try_to_load_from_cache(name, file, revision=revision) is None]:
            raise ModelError(
                f"{name} could not be downloaded, and the hub's cache lacks {', '.join(missing)}. "
                "Connect to the hub, or name a folder that holds the whole model"
            ) from None
    return folder


def load(folder: Path, **model_options: Any) -> Any:
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        # Some checkpoints ask for bfloat16, which most CPUs only emulate.
        options = {"dtype": torch.float32, **model_options}
        loaded = SentenceTransformer(str(folder), device="cpu", local_files_only=True, model_kwargs=options)
    except Exception as error:  # any of its readers may fail, each in its own way
        raise ModelError(f"sentence-transformers cannot load {folder}: {error}") from error
    if MAX_TOKENS < (loaded.max_seq_length or 0) < float("inf"):
        loaded.max_seq_length = MAX_TOKENS
    return loaded.eval()


class ReferenceModel:
    def __init__(self, loaded: Any) -> None:
        self._loaded = loaded
        self._lock = threading.Lock()  # its tokenizer is reconfigured on each call

    def embed(self, text: str) -> Floats:
        with self._lock:
            vector = self._loaded.encode(text, prompt="", show_progress_bar=False)
        return unit(np.asarray(vector, dtype=np.float32))

    def knows(self, word: str) -> bool:
        return False

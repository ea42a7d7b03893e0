"""This reads a sentence-transformers model's files without that library. Whatever is unusual is left to it."""

import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import ml_dtypes  # noqa: F401  (teaches numpy bfloat16, in which many weights are published)
import numpy as np
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from cambium_models.profiles import ModelError
from cambium_models.running.reference import MAX_TOKENS
from cambium_models.vectors import Floats

T = TypeVar("T")

_USUAL_MODULES = (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])
_POOLING_FLAGS = {"pooling_mode_cls_token": "cls", "pooling_mode_mean_tokens": "mean"}


class Unusual(Exception):
    """The model has something that only sentence-transformers knows how to run. The message names it."""


class Published:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        modules = self._json("modules.json")
        kinds = [module["type"].rpartition(".")[2] for module in modules]
        if kinds not in _USUAL_MODULES or modules[0]["path"]:
            raise Unusual(f"its modules are {', '.join(kinds)}")
        self.config = self._json("config.json")
        self.pooling = _pooling(self._json(f"{modules[1]['path']}/config.json"))
        whole = self._json("config_sentence_transformers.json", needed=False)
        self.prompts: dict[str, str | None] = whole.get("prompts") or {}
        reading = self._json("sentence_bert_config.json", needed=False)
        if reading.get("do_lower_case") or whole.get("truncate_dim") or "auto_map" in self.config:
            raise Unusual("it has steps of its own")
        tokenizing = self._json("tokenizer_config.json", needed=False)
        longest = reading.get("max_seq_length") or tokenizing.get("model_max_length") or MAX_TOKENS
        self.max_tokens = int(min(longest, self.config["max_position_embeddings"], MAX_TOKENS))

    def tokenizer(self) -> Tokenizer:
        return self._read("tokenizer.json", lambda path: Tokenizer.from_str(path.read_text(encoding="utf-8-sig")))

    def weight(self, name: str) -> Floats:
        return np.asarray(self._weights[name], dtype=np.float32)

    def expect(self, **settings: object) -> None:
        """Each setting must have that value, or be absent."""
        for name, usual in settings.items():
            if self.config.get(name, usual) != usual:
                raise Unusual(f"its {name} is {self.config[name]}")

    @cached_property
    def _weights(self) -> Any:
        return self._read("model.safetensors", load_file)

    def _json(self, name: str, *, needed: bool = True) -> Any:
        present = needed or (self._folder / name).exists()
        return self._read(name, lambda path: json.loads(path.read_bytes())) if present else {}

    def _read(self, name: str, reader: Callable[[Path], T]) -> T:
        path = self._folder / name
        if not path.is_file():
            raise Unusual(f"it has no {name}")
        try:
            return reader(path)
        except Exception as error:  # the readers' errors share no base class
            raise ModelError(f"{path} cannot be read: {error}") from error


def _pooling(config: dict[str, Any]) -> str:
    flagged = [_POOLING_FLAGS.get(name, name) for name, on in config.items() if name.startswith("pooling_mode_") and on]
    mode = config.get("pooling_mode") or " and ".join(flagged)
    if mode not in _POOLING_FLAGS.values():
        raise Unusual(f"its pooling is {mode}")
    return str(mode)

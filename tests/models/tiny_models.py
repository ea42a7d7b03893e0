"""Real but tiny sentence-transformers models, and a stand-in for the hub that serves one."""

import hashlib
import json
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from cambium_models import examples

WIDTH = 32
_COMMIT = "1" * 40
_SIZES = {"hidden_size": WIDTH, "num_attention_heads": 2, "intermediate_size": 2 * WIDTH}


def _tokenizer():
    words = Counter(word for text in examples.passages() + examples.asks() for word in text.lower().split())
    vocabulary = {word: place for place, word in enumerate(["[PAD]", "[UNK]", *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.WhitespaceSplit()
    return tokenizer


def save_bert(folder, **settings):
    """Written as the hub has such models, and without torch."""
    tokenizer, random = _tokenizer(), np.random.default_rng(0)
    rows = {"word": tokenizer.get_vocab_size(), "position": 128, "token_type": 2}
    shapes = {f"embeddings.{name}_embeddings.weight": (count, WIDTH) for name, count in rows.items()}
    square = ["attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"]
    oblong = {"intermediate.dense": (2 * WIDTH, WIDTH), "output.dense": (WIDTH, 2 * WIDTH)}
    for name, shape in (dict.fromkeys(square, (WIDTH, WIDTH)) | oblong).items():
        shapes |= {f"encoder.layer.0.{name}.weight": shape, f"encoder.layer.0.{name}.bias": shape[:1]}
    weights = {name: random.normal(0, 0.02, shape).astype(np.float32) for name, shape in shapes.items()}
    for name in ("embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"):
        weights[f"{name}.LayerNorm.weight"] = np.ones(WIDTH, np.float32)
        weights[f"{name}.LayerNorm.bias"] = np.zeros(WIDTH, np.float32)
    config = {"model_type": "bert", "num_hidden_layers": 1, "max_position_embeddings": 128, "layer_norm_eps": 1e-12}
    modules = {"models.Transformer": "", "models.Pooling": "1_Pooling"}
    (folder / "1_Pooling").mkdir(parents=True)
    for name, content in {
        "config.json": config | _SIZES | settings,
        "modules.json": [{"path": path, "type": f"sentence_transformers.{kind}"} for kind, path in modules.items()],
        "1_Pooling/config.json": {"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True},
    }.items():
        (folder / name).write_text(json.dumps(content), encoding="utf-8")
    tokenizer.save(str(folder / "tokenizer.json"))
    save_file(weights, folder / "model.safetensors")
    return folder


def save_transformer(folder, kind, **settings):
    """Written by the libraries themselves, with weights large enough that every step shows in the vectors."""
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

    torch.manual_seed(0)
    tokenizer = _tokenizer()
    usual = {"vocab_size": tokenizer.get_vocab_size(), "num_hidden_layers": 2, "pad_token_id": 0}
    model = AutoModel.from_config(AutoConfig.for_model(kind, **_SIZES | usual | settings))
    for weights in model.parameters():
        weights.data += 0.15 * torch.randn_like(weights)
    model.save_pretrained(folder / "plain")
    wrapped = PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]", model_max_length=128)
    wrapped.save_pretrained(folder / "plain")
    SentenceTransformer(str(folder / "plain"), device="cpu").save(str(folder / "model"), create_model_card=False)
    return folder / "model"


def save_static(folder):
    """A table of word vectors with no transformer, which the compiler cannot handle."""
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    torch.manual_seed(1)
    model = SentenceTransformer(modules=[StaticEmbedding(_tokenizer(), embedding_dim=WIDTH)], device="cpu")
    model.save(str(folder), create_model_card=False)
    return folder


@contextmanager
def hub(folder):
    """Serves the folder under any name, once `open` is set. `requests` lists each method and path."""
    contents = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = unquote(urlsplit(self.path).path)
            server.requests.append((self.command, path))
            server.open.wait()
            if "/resolve/" in path:
                body = contents[path.partition("/resolve/")[2].partition("/")[2]]
            elif "/tree/" in path:
                rows = [
                    {"type": "file", "path": name, "size": len(data), "oid": _etag(data)}
                    for name, data in contents.items()
                ]
                body = json.dumps(rows).encode()
            else:
                siblings = [{"rfilename": name} for name in contents]
                body = json.dumps({"id": "example/tiny", "sha": _COMMIT, "siblings": siblings}).encode()
            self.send_response(200)
            for name, value in {
                "Content-Length": len(body),
                "ETag": f'"{_etag(body)}"',
                "X-Repo-Commit": _COMMIT,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.open = [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.open.set()
            server.shutdown()


def _etag(data):
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()

"""Compiles a model once into the user's cache, and checks the result against sentence-transformers."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from cambium_models import examples, manifest, reference
from cambium_models.manifest import PROBE, Manifest
from cambium_models.profiles import Model
from cambium_models.runtime import GRAPH_FILE, TOKENIZER_FILE, CompiledModel
from cambium_models.vectors import Floats, unit

# Centred, since all of some models' vectors lie so close together that raw cosines would hide the damage.
_LEAST_MEAN_AGREEMENT = 0.985
_LEAST_AGREEMENT = 0.93
_log = logging.getLogger(__name__)


def prepare(model: Model, cache: Path, report: Callable[[str], None]) -> None:
    """Do nothing if the model is prepared. However many processes ask, one downloads and compiles."""
    folder = model.folder_in(cache)
    with FileLock(folder / "prepare.lock"):
        if manifest.read(folder):
            return
        report(f"Fetching {model.name}")
        source = reference.download(model)
        report(f"Compiling {model.name}")
        # Eager attention traces into plain operators, which the optimiser knows how to fuse.
        loaded = reference.load(source, attn_implementation="eager")
        prompts = {name: str(prompt or "") for name, prompt in loaded.prompts.items()}
        query_prompt, passage_prompt = prompts.get("query", ""), prompts.get("document") or prompts.get("passage", "")
        texts = [(query_prompt if is_ask else passage_prompt) + text for text, is_ask in examples.sample_texts()]
        # The last ones try what the samples lack: truncation, one token, and other scripts.
        checks = [*texts[1::5], PROBE * 200, "a", "Größe 部署前必须先备份 резервная копия 🙂"]
        # In small batches, or the one long text would pad many others to its length.
        vectors = loaded.encode([*texts, *checks, PROBE], prompt="", batch_size=4, show_progress_bar=False)
        expected = unit(np.asarray(vectors, dtype=np.float32))
        centre = expected[: len(texts)].mean(axis=0)
        found = Manifest(
            runtime="sentence-transformers",
            precision="float32",
            agreement=1.0,
            source=str(source),
            query_prompt=query_prompt,
            passage_prompt=passage_prompt,
            centre=centre.tolist(),
            probe=expected[-1].tolist(),
        )
        try:
            update = _compile(loaded, folder, texts[::5], checks, expected[len(texts) : -1], centre)
        except OSError:
            raise  # a full disk says nothing about the model
        except Exception as error:  # exporters raise anything, and the model still runs without them
            _log.info("%s could not be compiled", model.name, exc_info=True)
            (folder / GRAPH_FILE).unlink(missing_ok=True)
            update = {"not_compiled_because": f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"}
        manifest.write(folder, found.model_copy(update=update))


def _compile(
    loaded: Any, folder: Path, samples: list[str], checks: list[str], expected: Floats, centre: Floats
) -> dict[str, object]:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(loaded.tokenizer.backend_tokenizer.to_str())
    tokenizer.no_padding()
    tokenizer.enable_truncation(loaded.max_seq_length)
    tokenizer.save(str(folder / TOKENIZER_FILE), pretty=False)
    for precision in _write_graphs(loaded, [tokenizer.encode(text).ids for text in samples], folder / GRAPH_FILE):
        compiled = CompiledModel(folder)
        vectors = np.array([compiled.embed(text) for text in checks])
        agreement = (unit(vectors - centre) * unit(expected - centre)).sum(axis=1)
        if agreement.mean() >= _LEAST_MEAN_AGREEMENT and agreement.min() >= _LEAST_AGREEMENT:
            return {
                "runtime": "onnx",
                "precision": precision,
                "agreement": float(agreement.mean()),
                "file_sizes": {name: (folder / name).stat().st_size for name in (GRAPH_FILE, TOKENIZER_FILE)},
                "probe": compiled.embed(PROBE).tolist(),
            }
        _log.info("%s agrees only to %.4f (least %.4f)", precision, agreement.mean(), agreement.min())
    raise ValueError("the exported graph's vectors differ from the model's")


def _write_graphs(loaded: Any, samples: list[list[int]], target: Path) -> Iterator[str]:
    """Write each form of the graph in turn, fastest first, so that this CPU's own results decide between them."""
    from cambium_models import graph

    exported = graph.export(loaded, samples[0])
    fused = graph.fuse(exported, loaded[0].auto_model.config)
    graph.halve_embeddings(fused)
    graph.quantise(fused, samples, target, seven_bit=False)
    yield "int8"
    graph.quantise(fused, samples, target, seven_bit=True)
    yield "int7"
    for form in (fused, exported):
        target.write_bytes(form.SerializeToString())
        yield "float32"

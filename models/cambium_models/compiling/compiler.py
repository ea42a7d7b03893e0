"""Compiles a model once into the user's cache, and checks the result against sentence-transformers."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cambium_models import examples, manifest
from cambium_models.manifest import PROBE, Manifest
from cambium_models.profiles import Model
from cambium_models.running import reference
from cambium_models.running.encoder import WORKERS
from cambium_models.running.runtime import GRAPH_FILE, TOKENIZER_FILE, CompiledModel
from cambium_models.system import files
from cambium_models.system.background import Background
from cambium_models.vectors import unit

# Centred, since all of some models' vectors lie so close together that raw cosines would hide the damage.
_LEAST_MEAN_AGREEMENT = 0.985
_LEAST_AGREEMENT = 0.93
_log = logging.getLogger(__name__)


def prepare(model: Model, cache: Path, report: Callable[[str], None]) -> None:
    """Do nothing if the model is prepared. However many processes ask, one downloads and compiles."""
    folder = model.folder_in(cache)
    with files.locked(folder / "prepare.lock", math.inf):
        if manifest.read(folder):
            return
        report(f"Fetching {model.name}")
        source = reference.download(model)
        report(f"Compiling {model.name}")
        manifest.write(folder, _prepared(source, folder))


def _prepared(source: Path, folder: Path) -> Manifest:
    # Eager attention traces into plain operators, which the optimiser knows how to fuse.
    loaded = reference.load(source, attn_implementation="eager")
    prompts = {name: str(prompt or "") for name, prompt in loaded.prompts.items()}
    query_prompt, passage_prompt = prompts.get("query", ""), prompts.get("document") or prompts.get("passage", "")
    asks = [query_prompt + text for text in examples.asks()]
    passages = [passage_prompt + text for text in examples.passages()]
    runner: CompiledModel | reference.ReferenceModel = reference.ReferenceModel(loaded)
    precision, agreement, failure, sizes = "float32", 1.0, "", {}
    try:
        precision, agreement = _compile(loaded, folder, passages[::8] + asks[::16])
        runner = CompiledModel(folder)
        sizes = {name: (folder / name).stat().st_size for name in (GRAPH_FILE, TOKENIZER_FILE)}
    except OSError:
        raise  # a full disk says nothing about the model
    except Exception as error:  # exporters raise anything, and the model still runs without them
        _log.info("%s could not be compiled", source, exc_info=True)
        (folder / GRAPH_FILE).unlink(missing_ok=True)
        failure = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    with closing(Background()) as background:
        running = [background.submit("centre", WORKERS, partial(runner.embed, text)) for text in asks + passages]
        vectors = np.array([vector.result() for vector in running])
    query_centre, passage_centre = vectors[: len(asks)].mean(axis=0), vectors[len(asks) :].mean(axis=0)
    return Manifest(
        runtime="sentence-transformers" if failure else "onnx",
        precision=precision,
        agreement=agreement,
        not_compiled_because=failure,
        source=str(source),
        file_sizes=sizes,
        query_prompt=query_prompt,
        passage_prompt=passage_prompt,
        query_centre=query_centre.tolist(),
        passage_centre=passage_centre.tolist(),
        probe=runner.embed(PROBE).tolist(),
    )


def _compile(loaded: Any, folder: Path, texts: list[str]) -> tuple[str, float]:
    """The precision of the graph that was kept, and how well it agrees with the model."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(loaded.tokenizer.backend_tokenizer.to_str())
    tokenizer.no_padding()
    tokenizer.enable_truncation(loaded.max_seq_length)
    tokenizer.save(str(folder / TOKENIZER_FILE), pretty=False)
    samples = [tokenizer.encode(text).ids for text in texts[::2]]
    # Checked on other texts than it is levelled on, and on truncation, one token, and other scripts.
    checks = [*texts[1::2], PROBE * 200, "a", "Größe 部署前必须先备份 резервная копия 🙂"]
    expected = np.array(list(map(reference.ReferenceModel(loaded).embed, checks)))
    centre = expected.mean(axis=0)
    for precision in _write_graphs(loaded, samples, folder / GRAPH_FILE):
        vectors = np.array(list(map(CompiledModel(folder).embed, checks)))
        agreement = (unit(vectors - centre) * unit(expected - centre)).sum(axis=1)
        if agreement.mean() >= _LEAST_MEAN_AGREEMENT and agreement.min() >= _LEAST_AGREEMENT:
            return precision, float(agreement.mean())
        _log.info("%s agrees only to %.4f (least %.4f)", precision, agreement.mean(), agreement.min())
    raise ValueError("the exported graph's vectors differ from the model's")


def _write_graphs(loaded: Any, samples: list[list[int]], target: Path) -> Iterator[str]:
    """Write each form of the graph in turn, fastest first, so that this CPU's own results decide between them."""
    from cambium_models.compiling import graph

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

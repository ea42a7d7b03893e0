"""This compiles a model once into the user's cache, in the fastest form that keeps its vectors on this CPU."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from cambium_models import examples, manifest
from cambium_models.compiling import architectures, graph, quantising
from cambium_models.compiling.published import Published, Unusual
from cambium_models.manifest import PROBE, Manifest
from cambium_models.profiles import Model, ModelError
from cambium_models.running import reference
from cambium_models.running.protocol import Encoder
from cambium_models.running.runtime import GRAPH_FILE, TOKENIZER_FILE, WEIGHTS_FILE, CompiledModel
from cambium_models.vectors import Floats, unit
from cambium_system import files
from cambium_system.background import CORES, Background

# Centred, since all of some models' vectors lie so close together that raw cosines would hide the damage.
_LEAST_MEAN_AGREEMENT = 0.985
_LEAST_AGREEMENT = 0.93
_LARGEST_WEIGHT = {"int8": 127, "int7": 63}  # seven bits keep CPUs without VNNI from saturating
_COMPILED_FILES = (GRAPH_FILE, WEIGHTS_FILE, TOKENIZER_FILE)
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Texts:
    """These are the packaged examples, each after the model's prompt for its kind."""

    query_prompt: str
    passage_prompt: str

    @classmethod
    def prompted(cls, prompts: Mapping[str, str | None]) -> "_Texts":
        return cls(prompts.get("query") or "", prompts.get("document") or prompts.get("passage") or "")

    def asks(self) -> list[str]:
        return [self.query_prompt + text for text in examples.asks()]

    def passages(self) -> list[str]:
        return [self.passage_prompt + text for text in examples.passages()]

    def samples(self, tokenizer: Tokenizer) -> list[list[int]]:
        return [tokenizer.encode(text).ids for text in self.passages()[::16] + self.asks()[::32]]

    def checks(self) -> list[str]:
        """Return texts that are not among the samples, including a long one, one token, and other scripts."""
        odd = [PROBE * 200, "a", "Größe 部署前必须先备份 резервная копия 🙂"]
        return self.passages()[8::16] + self.asks()[16::32] + odd


@dataclass(frozen=True)
class _Outcome:
    runner: Encoder
    texts: _Texts
    precision: str = "float32"
    agreement: float = 1.0
    failure: str = ""  # why it is not compiled


def prepare(model: Model, cache: Path, report: Callable[[str], None], *, again: bool = False) -> None:
    """Do nothing if the model is prepared. However many processes ask, one downloads and compiles."""
    folder = model.folder_in(cache)
    with files.locked(folder / "prepare.lock", math.inf):
        if manifest.read(folder) and not again:
            return
        report(f"Fetching {model.name}")
        source = reference.download(model)
        report(f"Compiling {model.name}")
        try:
            outcome = _built(source, folder)
        except (OSError, ModelError):
            raise  # the library would do no better with a full disk or a damaged file
        except Exception as error:  # a surprise in a model's files may raise anything
            reason = str(error) if isinstance(error, Unusual) else f"building it failed ({_named(error)})"
            reference.require(model.name, reason)
            outcome = _exported(source, folder)
        manifest.write(folder, _described(outcome, source, folder))


def _built(source: Path, folder: Path) -> _Outcome:
    published = Published(source)
    exact, texts = architectures.build(published), _Texts.prompted(published.prompts)
    tokenizer = _saved(published.tokenizer(), published.max_tokens, folder)
    graph.save(exact, folder)
    return _fastest(_forms([exact], texts.samples(tokenizer)), CompiledModel(folder), texts, folder)


def _exported(source: Path, folder: Path) -> _Outcome:
    # Eager attention traces into plain operators, which the optimiser knows how to fuse.
    loaded = reference.load(source, attn_implementation="eager")
    standard, texts = reference.ReferenceModel(loaded), _Texts.prompted(loaded.prompts)
    try:
        from cambium_models.compiling import exported

        tokenizer = Tokenizer.from_str(loaded.tokenizer.backend_tokenizer.to_str())
        samples = texts.samples(_saved(tokenizer, loaded.max_seq_length, folder))
        traced = exported.export(loaded, samples[0])
        fused = exported.fuse(traced, loaded[0].auto_model.config)
        return _fastest(_forms([fused, traced], samples), standard, texts, folder)
    except OSError:
        raise
    except Exception as error:  # exporters raise anything, and the model still runs without them
        _log.info("%s could not be compiled", source, exc_info=True)
        for name in _COMPILED_FILES:
            (folder / name).unlink(missing_ok=True)
        return _Outcome(standard, texts, failure=_named(error))


def _saved(tokenizer: Tokenizer, max_tokens: int, folder: Path) -> Tokenizer:
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_tokens)
    (folder / manifest.FILE_NAME).unlink(missing_ok=True)  # from here on, the files are not the ones that it describes
    files.replace(folder / TOKENIZER_FILE, tokenizer.to_str().encode())
    return tokenizer


def _forms(exact: list[Any], samples: list[list[int]]) -> Iterator[tuple[str, Any]]:
    """Yield each precision with its graph, fastest first."""
    peaks = quantising.channel_peaks(exact[0], samples)
    for precision, largest in _LARGEST_WEIGHT.items():
        yield precision, quantising.quantised(exact[0], peaks, largest)
    for form in exact:
        yield "float32", form


def _fastest(forms: Iterator[tuple[str, Any]], standard: Encoder, texts: _Texts, folder: Path) -> _Outcome:
    """Leave the first form that agrees with the standard, so that this CPU's own results decide between them."""
    expected = _vectors(standard, texts.checks())
    centre = expected.mean(axis=0)
    for precision, form in forms:
        graph.save(form, folder)
        runner = CompiledModel(folder)
        agreement = (unit(_vectors(runner, texts.checks()) - centre) * unit(expected - centre)).sum(axis=1)
        if agreement.mean() >= _LEAST_MEAN_AGREEMENT and agreement.min() >= _LEAST_AGREEMENT:
            return _Outcome(runner, texts, precision, float(agreement.mean()))
        _log.info("%s agrees only to %.4f (least %.4f)", precision, agreement.mean(), agreement.min())
    raise ValueError("the graph's vectors differ from the model's")


def _described(outcome: _Outcome, source: Path, folder: Path) -> Manifest:
    runner, texts = outcome.runner, outcome.texts
    return Manifest(
        runtime="sentence-transformers" if outcome.failure else "onnx",
        precision=outcome.precision,
        agreement=outcome.agreement,
        not_compiled_because=outcome.failure,
        source=str(source),
        file_sizes={} if outcome.failure else {name: (folder / name).stat().st_size for name in _COMPILED_FILES},
        query_prompt=texts.query_prompt,
        passage_prompt=texts.passage_prompt,
        query_centre=_vectors(runner, texts.asks()).mean(axis=0).tolist(),
        passage_centre=_vectors(runner, texts.passages()).mean(axis=0).tolist(),
        probe=runner.embed(PROBE).tolist(),
    )


def _vectors(runner: Encoder, texts: list[str]) -> Floats:
    with closing(Background()) as background:
        running = [background.submit("compile", CORES, partial(runner.embed, text)) for text in texts]
        return np.array([vector.result() for vector in running])


def _named(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"

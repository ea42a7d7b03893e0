"""The index's part of a status report."""

from cambium_index.scoring import manner
from cambium_index.scoring.corpus import Corpus
from cambium_index.serving.calibrations import Calibrations
from cambium_index.serving.model_loader import ModelLoader
from cambium_index.vectors.embedder import Embedder

_SAMPLED = 500
_FOREIGN_SHARE = 0.1


def report(
    corpus: Corpus, loader: ModelLoader, calibrations: Calibrations, embedder: Embedder | None, waiting: int
) -> tuple[dict[str, object], list[str]]:
    """Figures, and lines of advice. `waiting` counts the documents that have no vectors."""
    figures: dict[str, object] = {
        "items": len(corpus),
        "embedded": len(corpus) - waiting,
        "pending": waiting,
        "retrieval": "hybrid" if embedder and not waiting else "keyword",
        "model": loader.name,
        "model_state": "ready" if embedder else loader.state,
        "calibration": (in_force := calibrations.in_force(loader.ready)).fitted_on,
        "calibration_with_a_guess": in_force.guesses_fitted_on,
    }
    advice = [calibrations.fault]
    if embedder:
        encoder = embedder.encoder
        members = list(zip(encoder.profile.models, encoder.manifests, strict=True))
        figures["runtime"] = ", ".join(dict.fromkeys(found.runtime for found in encoder.manifests))
        figures["encoders"] = [f"{model.name} ({found.runtime}, {found.precision})" for model, found in members]
        figures["texts_embedded_by_this_process"] = embedder.embedded
        advice.append(embedder.cache.fault)
        advice += [
            f"{model.name} runs on sentence-transformers, which is slower: it did not compile ({reason})."
            for model, found in members
            if (reason := found.not_compiled_because)
        ]
    else:
        advice.append(f"Recall is keyword-only, because {loader.state}.")
    if loader.profile and loader.profile.english_only and _foreign_share(corpus) >= _FOREIGN_SHARE:
        advice.append("Many items are not in English, the only language of this model. Set CAMBIUM_MODEL=multilingual.")
    return figures, list(filter(None, advice))


def _foreign_share(corpus: Corpus) -> float:
    """Of a sample of the documents, the share that is largely in another language."""
    sample = [corpus.documents[row].text[:300] for row in corpus.sample(_SAMPLED)]
    return sum(map(manner.is_foreign, sample)) / max(len(sample), 1)

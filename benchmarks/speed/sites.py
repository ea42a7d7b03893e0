"""A project of any size to measure: items spread over local, team and org scope, with real remotes."""

import os
import random
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.datasets import FIT_PROJECTS, TEST_PROJECTS
from benchmarks.scratch import MODEL_CACHE, WORK, isolated_settings, knowledge_file
from cambium.notes.items import SCOPES, Held, Item, new_item
from cambium.runtime.documents import document
from cambium_index.vectors.dense import Piece, pieces
from cambium_index.vectors.vector_cache import VectorCache
from cambium_models.profiles import PROFILES
from cambium_models.running.encoder import Encoder
from cambium_models.vectors import unit

REAL_VECTORS_UP_TO = 10_000  # items; the vectors of further ones are synthetic
_NOTES = datasets.pooled("all", map(datasets.project, (*FIT_PROJECTS, *TEST_PROJECTS)))


@dataclass(frozen=True)
class Site:
    clone: Path
    org: Path
    items: list[Item]

    @property
    def settings(self) -> dict[str, str]:
        return isolated_settings(self.clone, "default") | {"CAMBIUM_ORG_REPO": str(self.org)}

    @property
    def environment(self) -> dict[str, str]:
        return {**os.environ, **self.settings}

    def slow_remotes(self, seconds: float) -> None:
        for clone in (self.clone, self.org):
            for service in ("upload", "receive"):
                _git(clone, "config", f"remote.origin.{service}pack", f"sleep {seconds}; git {service}-pack")


def queries() -> list[str]:
    """The bundled queries, distinct and shuffled."""
    texts = list(dict.fromkeys(query.text for query in _NOTES.queries))
    return random.Random(0).sample(texts, len(texts))


def items(count: int, start: int = 0) -> list[Item]:
    """The bundled notes, then variations on them, so that texts are distinct but cluster. Every second has asks."""
    made = []
    for number in range(start, start + count):
        chance = random.Random(number)
        note, other = _NOTES.items[number % len(_NOTES.items)], chance.choice(_NOTES.items)
        content, asks = note.content, note.asks
        if number >= len(_NOTES.items):
            name = f"{chance.choice(other.tags)}_{number}"
            own, borrowed = (re.split(r"(?<=\.) ", text) for text in (note.content, other.content))
            content = f"In {name}: " + " ".join([*chance.sample(own, max(1, len(own) - 1)), chance.choice(borrowed)])
            asks = [f"{ask} ({name})" for ask in asks]
        fields = {"why": note.why, "tags": note.tags, "kind": note.kind, "asks": asks if number % 2 else []}
        item_id = f"k-{number * 2654435761 % 2**32:08x}"
        made.append(new_item(content, agent="benchmark", project=note.project, id=item_id, **fields))
    return made


def build(folder: Path, count: int) -> Site:
    site = Site(folder / "project", folder / "org", items(count))
    share = {scope: site.items[place :: len(SCOPES)] for place, scope in enumerate(SCOPES)}
    for clone, branch, held in ((site.clone, "cambium", share["team"]), (site.org, "main", share["org"])):
        remote = clone.with_suffix(".git")
        _git(folder, "init", "--bare", "--initial-branch", branch, str(remote))
        _git(folder, "init", "--initial-branch", branch, str(clone))
        (clone / "knowledge.json").write_text(knowledge_file(held), encoding="utf-8")
        _git(clone, "add", "knowledge.json")
        _git(clone, "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com", "commit", "-m", "Add items")
        _git(clone, "remote", "add", "origin", str(remote))
        _git(clone, "push", "origin", branch)
    index = site.clone / ".cambium" / "index"
    index.mkdir(parents=True)
    (index.parent / "knowledge.json").write_text(knowledge_file(share["local"]), encoding="utf-8")
    _make_vectors(site.items, index)
    return site


def _make_vectors(held: list[Item], index: Path) -> None:
    encoder = Encoder(PROFILES["default"], MODEL_CACHE)
    name = f"embeddings-{encoder.fingerprint}.bin"
    kept, cache = VectorCache(WORK / "speed" / name, encoder.width), VectorCache(index / name, encoder.width)
    kept.refresh()
    by_item = [pieces(document(Held("local", item))) for item in held]
    real = [piece for parts in by_item[:REAL_VECTORS_UP_TO] for piece in parts]
    missing = list({piece.key: piece for piece in real if piece.key not in kept.slots}.values())
    for batch in _batches(missing):
        kept.add([piece.key for piece in batch], encoder.texts([(piece.text, piece.is_ask) for piece in batch]))
    slots = np.array([kept.slots[piece.key] for piece in real], dtype=np.int32)
    cache.add([piece.key for piece in real], kept.vectors(slots))
    chance = np.random.default_rng(0)
    for batch in _batches([piece for parts in by_item[REAL_VECTORS_UP_TO:] for piece in parts]):
        # A blend of real vectors has their spread, which random directions would not.
        blend = sum(weight * kept.vectors(chance.choice(slots, len(batch))) for weight in (0.7, 0.5, 0.5))
        cache.add([piece.key for piece in batch], unit(np.asarray(blend, dtype=np.float32)))


def _batches(parts: list[Piece]) -> list[list[Piece]]:
    return [parts[start : start + 2_000] for start in range(0, len(parts), 2_000)]


def _git(folder: Path, *arguments: str) -> None:
    subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)

"""A project of any size to measure: items spread over local, team and org scope, with real remotes."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.scratch import isolated_settings, knowledge_file
from benchmarks.speed.texts import Texts
from cambium.notes.items import SCOPES, Item, ScopedItem
from cambium.runtime.documents import document
from cambium_index.vectors.embeddings import Embedder, EmbeddingCache, Keys
from cambium_index.vectors.passages import Piece, pieces
from cambium_models.running.encoder import ProfileEncoder
from cambium_models.vectors import unit

_BATCH = 2_000


@dataclass(frozen=True)
class Site:
    clone: Path
    org: Path
    texts: Texts
    size: int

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


def build(folder: Path, texts: Texts, size: int, encoder: ProfileEncoder, kept: Path) -> Site:
    """It has its vectors, and no other index files. Those of real texts stay in the folder `kept`."""
    site, items = Site(folder / "project", folder / "org", texts, size), texts.items(size)
    share = {scope: items[place :: len(SCOPES)] for place, scope in enumerate(SCOPES)}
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
    kept.mkdir(parents=True, exist_ok=True)
    _make_vectors(texts, items, Embedder(encoder, kept), Embedder(encoder, index).cache)
    return site


def pieces_of(item: Item) -> list[Piece]:
    return pieces(document(ScopedItem("local", item)))


def keys_of(parts: list[Piece]) -> Keys:
    return np.array([piece.key for piece in parts], dtype=np.uint64)


def _make_vectors(texts: Texts, items: list[Item], kept: Embedder, cache: EmbeddingCache) -> None:
    by_item = list(map(pieces_of, items))
    real = [piece for parts in by_item[: len(texts.real)] for piece in parts]
    kept.embed(real)
    cache.add(keys_of(real).tolist(), kept.cache.vectors(keys_of(real)))
    openings = kept.cache.vectors(keys_of([parts[0] for parts in by_item[: len(texts.real)]]))
    mixed = [(piece.key, number) for number in range(len(texts.real), len(items)) for piece in by_item[number]]
    for start in range(0, len(mixed), _BATCH):
        batch = mixed[start : start + _BATCH]
        parents = openings[[texts.parents(number) for _, number in batch]]
        cache.add([key for key, _ in batch], unit(parents.sum(axis=1)))


def _git(folder: Path, *arguments: str) -> None:
    subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)

"""This measures what following costs, on a generated repository with ten commits for each page."""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks import datasets
from benchmarks.following.repository import Commit, Repository, scratch_repository
from cambium import Cambium, tools
from cambium.runtime.call import no_progress
from cambium_models.profiles import NO_MODEL

_COMMITS_PER_PAGE = 10
_SECTIONS = 3
_ROUNDS = 100


def measure(model: str, pages: int) -> dict[str, object]:
    (small_seconds, small_memory), (seconds, memory) = _first_answer(pages // 10), _first_answer(pages)
    figures: dict[str, object] = {
        "first answer, seconds": round(seconds, 1),
        "its time, to that of a tenth of the pages": round(seconds / small_seconds, 1),
        "its peak memory, to that of a tenth": round(memory / max(small_memory, 1), 1),
    }
    with tempfile.TemporaryDirectory() as vectors, scratch_repository(model, Path(vectors)) as repository:
        texts = _fill(repository, pages)
        engine = repository.scratch.engine
        embedder = engine.wait_for_model(no_progress).embedder
        first = _recall(repository, "retry the upload")
        figures["retrieval while embedding"] = f"{first['retrieval']}: {first['warnings']}"
        engine.embed_all(no_progress)
        figures["followed"] = tools.run(repository.scratch.session, "status", {})["following"]
        figures["unchanged HEAD, share of a recall"] = round(_share_of_looking(repository), 3)
        figures |= _cost_of_history(repository, pages * _COMMITS_PER_PAGE)
        path, text = next(iter(texts.items()))
        before = embedder.embedded
        repository.check_out("main", [Commit("Edit", {path: f"\n\n{text}One more sentence.\n"})], "main")
        figures["recall after a one-file commit, seconds"] = round(_seconds(lambda: _recall(repository, "retry")), 2)
        engine.embed_all(no_progress)
        figures["passages embedded for its one changed section"] = embedder.embedded - before
    return figures


def _first_answer(pages: int) -> tuple[float, float]:
    """Return the seconds and megabytes beyond those of starting, in a new process with no cache."""
    with tempfile.TemporaryDirectory() as vectors, scratch_repository(NO_MODEL, Path(vectors)) as repository:
        _fill(repository, pages)
        command = [sys.executable, "-m", __name__, str(repository.root)]
        environment = repository.scratch.session.environment
        seconds, memory = json.loads(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)
    return seconds, memory


def _answer_once(root: str) -> None:
    def peak() -> float:
        """Return the peak memory on Linux. The peak that getrusage gives is inherited from the parent."""
        return int(Path("/proc/self/status").read_text(encoding="utf-8").partition("VmHWM:")[2].split()[0]) / 1024

    for module in ("cambium.parsers.markdown", "cambium.runtime.search", "ftfy", "git", "pathspec"):
        import_module(module)  # loading is no part of the growth

    with Cambium(root) as library:
        before = peak()
        print(json.dumps([_seconds(lambda: library.call("recall", query="retry the upload")), peak() - before]))


def _share_of_looking(repository: Repository) -> float:
    space = repository.call.space
    queries = [query.text for query in datasets.project("platform").queries[:_ROUNDS]]
    looks, recalls = [], []
    for query in queries:  # in turn, so that neither finds the processor's caches warm
        catalog = space.catalog()
        looks.append(_seconds(lambda: space.followed.view(catalog)))  # noqa: B023
        recalls.append(_seconds(lambda: _recall(repository, query)))  # noqa: B023
    return statistics.median(looks) / statistics.median(recalls)


def _cost_of_history(repository: Repository, written: int) -> dict[str, object]:
    """Compare median recalls with and without history. A commit costs more when it is first shown, and is checked."""
    queries = [query.text for query in datasets.project("ledger").queries[:_ROUNDS]]
    medians = {}
    for history in (False, True):
        repository.follow(history=history)
        _recall(repository, "warm up")
        repository.scratch.engine.embed_all(no_progress)
        for again in (False, True):
            ending = "." * (2 * history + again + 1)  # a query's vector is cached by its text
            seconds = [_seconds(partial(_recall, repository, query + ending)) for query in queries]
            medians[history, again] = statistics.median(seconds)
    commits = min(repository.call.space.settings.history_commits, written)
    return {
        f"recall with {commits:,} commits followed, to that without, {when}": round(
            medians[True, again] / medians[False, again], 2
        )
        for again, when in ((False, "at first"), (True, "once the commits shown are checked"))
    }


def _fill(repository: Repository, count: int) -> dict[str, str]:
    pages: dict[str, str] = {}
    repository.check_out("main", _commits(count, pages))
    repository.follow(history=True)
    return pages


def _commits(count: int, pages: dict[str, str]) -> Iterator[Commit]:
    """Of the commits after a page's first, a third edit a page, one in thirty of those a heading; half explain."""
    chance = random.Random(0)
    notes = datasets.pooled("notes", map(datasets.project, datasets.FIT_PROJECTS)).items
    words = [word for note in notes for word in note.content.split() if word.isalpha()]

    def phrase(length: int) -> str:
        return " ".join(chance.choices(words, k=length))

    for number in range(count):
        path = f"docs/{words[number // 20]}/page-{number}.md"
        pages[path] = f"# {phrase(3)}\n\n" + "".join(f"## {phrase(4)}\n\n{phrase(30)}.\n\n" for _ in range(_SECTIONS))
        yield Commit(phrase(6), {path: pages[path]})
    paths = list(pages)
    for number in range(count * (_COMMITS_PER_PAGE - 1)):
        files = {f"src/{number % 50}/{number % count}.py": phrase(10)}
        if number % 3 == 0:
            path = chance.choice(paths)
            old, new = ("## ", "## Now ") if number % 90 == 0 else (".\n", f" {phrase(1)}.\n")
            pages[path] = files[path] = pages[path].replace(old, new, 1)
        yield Commit(f"{phrase(6)}\n\n{phrase(20) if number % 2 else ''}", files)


def _recall(repository: Repository, query: str) -> dict[str, object]:
    reply = tools.run(repository.scratch.session, "recall", {"query": query})
    assert "error" not in reply, reply
    return reply


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


if __name__ == "__main__":
    _answer_once(sys.argv[1])

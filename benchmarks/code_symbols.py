"""Measures whether documented symbols crowd the docs out of replies.

    python -m benchmarks.code_symbols --data FOLDER --stores FOLDER NAME=CLONE...

NAME is a project of repo-docs, and CLONE is a clone of its repository. The project's labelled questions are asked of
its docs alone, and again with the source files that `init` proposes under `code`. The labels, which are model-labelled,
know only the docs: a symbol that answers a question rightly counts as a wrong result here.
"""

import argparse
import json
import subprocess
from collections import Counter
from pathlib import Path

from benchmarks import fit, repo_docs
from benchmarks.scratch import Scratch
from cambium.following.sources import FILE_NAME
from cambium.following.sources_file import parse
from cambium.recall import excerpts, pipeline
from cambium.recall.reply import DEFAULT_CHARACTERS
from cambium.runtime.call import Call
from cambium_index.document import Filter

_LIMIT = 8


def measure(project: repo_docs.Project, scratch: Scratch, *, with_guess: bool) -> Counter[str]:
    items, counts = repo_docs.sections(scratch), Counter[str]()
    for query in project.queries:
        found = pipeline.search(Call(scratch.session), query.text, _LIMIT, Filter(), guess=query.guess * with_guess)
        relevant = query.relevant_ids(items)
        results = [held.item for hit, held in found.hits if hit.confident]
        counts.update(hits=len(found.hits), symbols=sum(held.item.kind == "code" for _, held in found.hits))
        if not query.relevant:
            counts.update(unanswerable=1, false=bool(results))
            continue
        counts.update(
            answerable=1,
            first=any(hit.key in relevant for hit, _ in found.hits[:1]),
            listed=any(hit.key in relevant for hit, _ in found.hits),
            shown=query.is_shown(excerpt.text for excerpt in excerpts.select(found, DEFAULT_CHARACTERS)),
            answered=any(item.id in relevant for item in results),
        )
    return counts


def add_code(store: Path, clone: Path) -> None:
    """Commit the source files that the clone's own cambium.toml takes in."""
    sources = parse((clone / FILE_NAME).read_bytes())
    tracked = subprocess.run(["git", "ls-files", "-z"], cwd=clone, capture_output=True, check=True).stdout.decode()
    for path in filter(sources.follows_code, tracked.split("\0")):
        (store / path).parent.mkdir(parents=True, exist_ok=True)
        (store / path).write_bytes((clone / path).read_bytes())
    with (store / FILE_NAME).open("a", encoding="utf-8") as file:
        file.write(f"code = {json.dumps(sources.code)}\n")
    for command in (["add", "--all"], ["commit", "--quiet", "--message", "Add the code"]):
        subprocess.run(["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *command], cwd=store, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--stores", type=Path, required=True, help="Where the stores are kept between runs.")
    parser.add_argument("--model", default="default")
    parser.add_argument("clones", nargs="+", metavar="NAME=CLONE", help="Run `cambium init` in each clone first.")
    options = parser.parse_args()
    projects = {project.name: project for project in repo_docs.projects(options.data)}
    calibrations = fit.held_out(options.model, options.data)
    totals = {(with_guess, layout): Counter[str]() for with_guess in (False, True) for layout in ("docs", "code")}
    for name, _, clone in (given.partition("=") for given in options.clones):
        for layout in ("docs", "code"):
            store = options.stores / layout / name
            if layout == "code" and not (store / FILE_NAME).exists():
                projects[name].write_repository(store)
                add_code(store, Path(clone))
            with projects[name].opened(store.parent, options.model) as scratch:
                scratch.calibrate(calibrations[name])
                print(f"{name}, {layout}: {len(repo_docs.sections(scratch))} items")
                for with_guess in (False, True):
                    totals[with_guess, layout] += measure(projects[name], scratch, with_guess=with_guess)
    print("\n| Query | Followed | First | Listed | Answer shown | Answered | False answers | Symbols among hits |")
    for (with_guess, layout), counts in totals.items():
        cells = [f"{counts[name]} of {counts['answerable']}" for name in ("first", "listed", "shown", "answered")]
        cells += [f"{counts['false']} of {counts['unanswerable']}", f"{counts['symbols'] / counts['hits']:.0%}"]
        print(f"| {'with a guess' if with_guess else 'bare'} | {layout} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

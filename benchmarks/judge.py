"""Measure recall with a judge on repo-docs, through the product's own pipeline, with no guess from the caller.

python -m benchmarks.judge --url URL --model NAME [PROJECT ...]
python -m benchmarks.judge --folder FOLDER [PROJECT ...]

The second form is for a model that has no server. It saves the prompts that lack an answer in FOLDER/prompts, in
batches and without any label, and reads answers from FOLDER/answers. Run it three times: it saves the prompts for
guesses, then those for verdicts, and then it reports.

The default threshold was tuned on every other project, starting with the first. Quote the held-out row.
"""

import argparse
import json
import os
import shlex
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks import fit, repo_docs
from benchmarks.scratch import WORK, Scratch
from cambium.recall import evaluation, judge
from cambium.recall.labelled_queries import LabelledQuery
from cambium.runtime.call import Call
from cambium_index.tuning import metrics
from cambium_index.tuning.metrics import Outcome

_COLUMNS = ("right", "wrong", "false")
_BATCH_CHARACTERS = 80_000
_HEADER = """\
This file holds {count} separate prompts. Answer each by itself, from its own text alone, as if you had seen no other.
Write the answers to {answers}, one line of JSON for each prompt:
{{"id": "<the prompt's id>", "answer": <your reply: a JSON string, or the JSON object itself if it asks for one>}}

Every prompt ends with the same words, which are given once:

===== the end of every prompt =====
{ending}"""


class Asked(NamedTuple):
    outcome: Outcome
    failure: str  # the warning, if the recall was left with its plain answer


class Replay:
    """This judge is a shell command. It prints a prompt's known answer, or else keeps the prompt and fails."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder, self._scratch = folder.absolute(), scratch
        for name in ("known", "missing"):
            (scratch / name).mkdir()
        for prompt_id, answer in _answers(folder / "answers"):
            (scratch / "known" / prompt_id).write_text(answer, encoding="utf-8")
        # The command names a new folder each time, so no verdict of an earlier run is taken from the cache.
        self.command = (
            f"cd {shlex.quote(str(scratch))} && cat > prompt && id=$(git hash-object --no-filters prompt | cut -c1-10) "
            "&& cat known/$id || { mv prompt missing/$id; exit 1; }"
        )

    def save_missing(self) -> list[Path]:
        """Write the prompts that had no answer. They are in the order of their hashes, which mixes the projects."""
        shutil.rmtree(self._folder / "prompts", ignore_errors=True)
        for name in ("prompts", "answers"):
            (self._folder / name).mkdir(parents=True, exist_ok=True)
        missing = {path.name: path.read_bytes().decode() for path in sorted((self._scratch / "missing").iterdir())}
        saved = []
        for kind in ("guesses", "verdicts"):
            prompts = {name: text for name, text in missing.items() if ("</passage>" in text) == (kind == "verdicts")}
            ending = next(iter(prompts.values()), "").rpartition("</question>\n")[2]
            for batch in _batches({name: text.removesuffix(ending) for name, text in prompts.items()}):
                name = f"{kind}-{min(batch)}"
                header = _HEADER.format(count=len(batch), answers=self._folder / f"answers/{name}.jsonl", ending=ending)
                body = "".join(f"\n===== prompt {prompt_id} =====\n{text}" for prompt_id, text in batch.items())
                saved.append(self._folder / "prompts" / f"{name}.txt")
                saved[-1].write_text(header + body, encoding="utf-8")
        return saved


def _answers(folder: Path) -> Iterator[tuple[str, str]]:
    for path in sorted(folder.glob("*.jsonl")):
        for number, line in enumerate(path.read_bytes().splitlines(), 1):
            try:
                if line.strip() and (row := json.loads(line))["id"].isalnum():
                    yield row["id"], answer if isinstance(answer := row["answer"], str) else json.dumps(answer)
            except (ValueError, LookupError, TypeError, AttributeError):
                print(f"{path}, line {number}, is no JSON with an id and an answer. Its prompt is saved again.")


def _batches(prompts: Mapping[str, str]) -> Iterable[dict[str, str]]:
    batches: list[dict[str, str]] = []
    for name, text in prompts.items():
        if not batches or sum(map(len, batches[-1].values())) + len(text) > _BATCH_CHARACTERS:
            batches.append({})
        batches[-1][name] = text
    return batches


def ask(scratch: Scratch, queries: Iterable[repo_docs.Query]) -> list[Asked]:
    asked, items = [], repo_docs.sections(scratch)
    for query in queries:
        call = Call(scratch.session)
        bare = LabelledQuery(query.text, query.relevant_ids(items), "query", query.project)
        asked.append(Asked(evaluation.outcome(call, bare, judge=True), judge.failure_of(call)))
    return asked


def report(by_project: Mapping[str, Sequence[Asked]], tuned: Collection[str]) -> None:
    everything = [one for asked in by_project.values() for one in asked]
    held_out = [one for name, asked in by_project.items() if name not in tuned for one in asked]
    pooled = {name: asked for name, asked in (("all", everything), ("held out", held_out)) if asked}
    print("Right and wrong are shares of the answerable queries, and false of the others; 95% intervals by project.\n")
    print(f"| | answerable | unanswerable | {' | '.join(_COLUMNS)} |\n{'|---' * (len(_COLUMNS) + 3)}|")
    for name, asked in {**by_project, **pooled}.items():
        figures = metrics.summarise([outcome for outcome, _ in asked])
        form = "{value:.1%} ({low:.0%} to {high:.0%})" if name in pooled else "{value:.0%}"
        cells = (form.format(**figures[column]) if column in figures else "" for column in _COLUMNS)
        answerable = sum(bool(outcome.relevant) for outcome, _ in asked)
        print(f"| {name} | {answerable} | {len(asked) - answerable} | {' | '.join(cells)} |")
    for failure, count in Counter(failure for _, failure in everything if failure).items():
        print(f"\n{count} recalls count with their plain answer: {failure}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("projects", nargs="*", help="by default, all that have queries")
    judges = parser.add_mutually_exclusive_group(required=True)
    judges.add_argument("--folder", type=Path, help="for prompts and answers")
    judges.add_argument("--url", help="of an OpenAI-compatible server, with any key in CAMBIUM_JUDGE_API_KEY")
    parser.add_argument("--model", default="", help="the judge's name on that server")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="ask only every Nth query of each project")
    parser.add_argument("--profile", default="default", help="the encoder")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--stores", type=Path, default=WORK / repo_docs.NAME, help="keeps the projects' repositories")
    options = parser.parse_args()
    known = {project.name: project for project in repo_docs.projects(options.data) if project.queries}
    if not known or not known.keys() >= set(options.projects):
        parser.error(
            f"The projects with queries are: {', '.join(known) or 'none; see python -m benchmarks.repo_docs'}."
        )
    calibrations = fit.held_out(options.profile, options.data)
    with tempfile.TemporaryDirectory() as scratch:
        replay = Replay(options.folder, Path(scratch)) if options.folder else None
        server = {"URL": options.url, "MODEL": options.model, "API_KEY": os.environ.get("CAMBIUM_JUDGE_API_KEY", "")}
        chosen = {"COMMAND": replay.command} if replay else server
        settings = {f"CAMBIUM_JUDGE_{name}": value for name, value in (chosen | {"TIMEOUT": "3600"}).items()}
        by_project = {}
        for name in options.projects or known:
            with known[name].opened(options.stores, options.profile, **settings) as opened:
                opened.calibrate(calibrations[name])
                by_project[name] = ask(opened, known[name].queries[:: options.every])
        if replay and (saved := replay.save_missing()):
            print("Have the model answer these files, and run this again:", *saved, sep="\n")
        else:
            report(by_project, list(known)[::2])


if __name__ == "__main__":
    main()

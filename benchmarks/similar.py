"""Precision and recall of capture's `similar`, on the model-labelled pairs in benchmarks/pairs."""

import argparse
import json
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cambium.base.errors import CambiumError
from cambium.notes.items import new_item
from cambium.recall import similar
from cambium.runtime.call import Call, no_progress
from cambium.runtime.session import Session
from cambium.tools import run
from cambium_index.compare.similarity import WEIGHTS, Signals
from cambium_models.profiles import NO_MODEL, PROFILES

_HERE = Path(__file__).parent
_RELATIONS = ("reworded", "changed", "distinct", "own")


@dataclass(frozen=True)
class Outcome:
    """What came of one capture."""

    relation: str  # "own" for one of the project's own notes, which are all distinct
    twin: str  # the item that ought to be listed, if any
    listed: list[str]
    compared: dict[str, Signals]  # by item; kept for fitting


def outcomes(split: str, model: str, *, with_signals: bool = False, projects: int | None = None) -> Iterator[Outcome]:
    """Each project's notes are captured in turn; then each pair's second member, which is retired again."""
    by_project = defaultdict(list)
    for pair in _rows(_HERE / "pairs" / f"{split}.jsonl"):
        by_project[pair["note"].rpartition("-")[0]].append(pair)
    for project, pairs in list(by_project.items())[:projects]:
        with _empty_store(model) as session:
            stored = {}
            for note in _rows(_HERE / "notes" / project / "notes.jsonl"):
                fields = {name: note[name] for name in ("content", "why", "kind", "tags")}
                stored[note["id"]], outcome = _capture(session, fields, "own", "", with_signals)
                yield outcome
            for pair in pairs:
                twin = "" if pair["relation"] == "distinct" else stored[pair["note"]]
                item_id, outcome = _capture(session, {"content": pair["content"]}, pair["relation"], twin, with_signals)
                _call(session, "deprecate", item_id=item_id)
                yield outcome


def figures(found: Sequence[Outcome]) -> dict[str, Any]:
    """Every listed item other than the twin is a false one, whichever capture listed it."""
    right = sum(outcome.twin in outcome.listed for outcome in found)
    flagged = {
        relation: [
            outcome.twin in outcome.listed if outcome.twin else bool(outcome.listed)
            for outcome in found
            if outcome.relation == relation
        ]
        for relation in _RELATIONS
    }
    return {
        "precision": round(right / max(1, sum(len(outcome.listed) for outcome in found)), 3),
        "recall": round(right / sum(bool(outcome.twin) for outcome in found), 3),
        **{relation: f"{sum(flags)}/{len(flags)}" for relation, flags in flagged.items()},
    }


def fitted(models: Sequence[str], names: Sequence[str]) -> Signals:
    """One logistic model for all of these encoders, so that it also suits one that was never seen."""
    from sklearn.linear_model import LogisticRegression

    names = [name for name in names if name != "bias"]
    rows = [
        ([signals[name] for name in names], item_id == outcome.twin)
        for model in models
        for outcome in outcomes("fit", model, with_signals=True)
        for item_id, signals in outcome.compared.items()
    ]
    regression = LogisticRegression(C=100 / len(models), max_iter=1_000).fit(*zip(*rows, strict=True))
    weights = zip(["bias", *names], [regression.intercept_[0], *regression.coef_[0]], strict=True)
    return {name: round(float(weight), 2) for name, weight in weights}


def _capture(
    session: Session, fields: dict[str, Any], relation: str, twin: str, with_signals: bool
) -> tuple[str, Outcome]:
    compared = {}
    if with_signals:
        nearest = similar.compared_with(Call(session).space, new_item(agent="", project="", **fields))
        compared = {likeness.key: likeness.signals for _, likeness in nearest}
    reply = _call(session, "capture", **fields)
    return reply["item"]["id"], Outcome(relation, twin, [other["id"] for other in reply["similar"]], compared)


@contextmanager
def _empty_store(model: str) -> Iterator[Session]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "init", "--quiet", folder], check=True)
        settings = {"CAMBIUM_REPO": folder, "CAMBIUM_ORG_REPO": "", "CAMBIUM_AGENT_ID": "bench", "CAMBIUM_MODEL": model}
        with closing(Session(overrides=settings | {"CAMBIUM_CONFIG_FILE": f"{folder}/config.json"})) as session:
            if model != NO_MODEL:
                Call(session).space.search.engine.wait_for_model(no_progress)
            yield session


def _call(session: Session, tool: str, **arguments: Any) -> dict[str, Any]:
    reply = run(session, tool, arguments)
    if trouble := reply.get("error") or reply["warnings"]:
        raise CambiumError(f"{tool} did not run cleanly: {trouble}")
    return reply


def _rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*PROFILES, NO_MODEL], help="values of CAMBIUM_MODEL")
    parser.add_argument("--split", choices=("test", "fit"), default="test")
    parser.add_argument("--fit", action="store_true", help="print weights for cambium_index.compare.similarity instead")
    arguments = parser.parse_args()
    if arguments.fit:
        if encoders := [model for model in arguments.models if model != NO_MODEL]:
            print("hybrid", json.dumps(fitted(encoders, list(WEIGHTS["hybrid"]))))
        print("keyword", json.dumps(fitted([NO_MODEL], list(WEIGHTS["keyword"]))))
        return
    for model in arguments.models:
        print(json.dumps({"model": model, **figures(list(outcomes(arguments.split, model)))}), flush=True)


if __name__ == "__main__":
    main()

import json

import ir_measures
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from benchmarks import datasets
from benchmarks.quality import gate
from cambium import CambiumError
from cambium.importers.record import Problems
from cambium.recall import labelled_queries
from cambium_index.tuning import metrics, regression
from cambium_index.tuning.metrics import Outcome
from cambium_models.calibration import conformal_bound
from tests.support.learning import home_of
from tests.support.world import local_file, write_local

PROJECT = datasets.project("thermo")


def labelled(path, queries):
    rows = [
        {"query": query.text, "relevant": sorted(query.relevant), "class": query.kind, "guess": query.guess}
        for query in queries
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


@pytest.fixture
def clone(world):
    clone = world.project()
    write_local(clone, [item.stored() for item in PROJECT.items])
    return clone


def test_eval_measures_and_calibrate_moves_the_false_answer_rate_to_the_one_asked_for(world, clone, tmp_path):
    queries = labelled(tmp_path / "queries.jsonl", PROJECT.bare().queries)
    stored = local_file(clone).read_bytes()

    def reply(*arguments):
        return json.loads(world.cli(clone, *arguments, "--json", CAMBIUM_FALSE_ANSWER_RATE=0.05).stdout)

    before = reply("eval", queries)
    assert (before["answerable"], before["unanswerable"]) == (96, 89)
    assert before["figures"]["ndcg@10"]["low"] < before["figures"]["ndcg@10"]["value"]
    assert before["by_class"]["keywords"]["right"]["value"] > before["by_class"]["near_miss"]["false"]["value"]
    assert reply("calibrate", labelled(tmp_path / "guessed.jsonl", PROJECT.queries))["with_a_guess"] == 185
    after = reply("eval", queries)
    assert 0 < after["figures"]["false"]["value"] <= 0.05
    assert after["figures"]["ndcg@10"] == before["figures"]["ndcg@10"]
    index = world.open(clone).call("status")["index"]
    assert index["calibration"] == index["calibration_with_a_guess"] == "185 labelled queries of this store"
    assert local_file(clone).read_bytes() == stored
    assert "95% interval" in world.cli(clone, "eval", labelled(queries, PROJECT.queries[:3])).stdout


def test_calibrate_refuses_too_few_labels_and_counts_feedback(world, clone, tmp_path):
    unanswerable = [query for query in PROJECT.queries if not query.relevant]
    queries = labelled(tmp_path / "q.jsonl", [query for query in PROJECT.queries if query.relevant] + unanswerable[:29])
    refused = world.cli(clone, "calibrate", queries)
    assert refused.returncode == 1
    assert "needs 30 answerable and 30 unanswerable queries; there are 96 and 29" in refused.stderr
    assert not home_of(clone).calibrations.exists()

    cambium = world.open(clone)
    cambium.call("feedback", query=unanswerable[29].text, helpful=False)
    cambium.call("feedback", query="is the relay broken", item_id="thermo-01", helpful=False)
    assert json.loads(world.cli(clone, "calibrate", queries, "--json").stdout)["from_feedback"] == 2


def test_a_damaged_calibration_is_ignored_with_a_warning(world, clone):
    (clone / ".cambium" / "calibrations").mkdir()
    (clone / ".cambium" / "calibrations" / "keyword.json").write_text("{", encoding="utf-8")
    assert "cambium calibrate" in world.open(clone).call("recall", query="relay")["warnings"][-1]


@pytest.mark.parametrize(
    "data",
    [
        b'{"query": "caf\xc3\xa9?", "relevant": ["a", "b"]}',
        b'\xef\xbb\xbf{"Query": "caf\xc3\xa9?", "Relevant": "a, b"}\r\n\r\n',
        '[{"text": "café?", "relevant": ["a"]},\n {"text": "Café", "relevant": ["b"]}]'.encode("utf-16"),
    ],
)
def test_a_query_file_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "queries").write_bytes(data)
    [query] = labelled_queries.read(tmp_path / "queries", Problems())
    assert (query.text.lower().rstrip("?"), query.relevant) == ("café", {"a", "b"})


@pytest.mark.parametrize("row", ['{"query": "x", "relevent": ["a"]}', '{"query": " ", "relevant": []}', '"x"', "[]"])
def test_a_query_without_labels_is_never_taken_for_unanswerable(tmp_path, row):
    (tmp_path / "queries").write_text(row, encoding="utf-8")
    with pytest.raises(CambiumError, match=r"of the form|blank|holds no queries"):
        labelled_queries.read(tmp_path / "queries", Problems())


def test_an_empty_query_file_is_called_empty(tmp_path):
    (tmp_path / "queries").write_bytes(b"\n")
    with pytest.raises(CambiumError, match="queries is empty"):
        labelled_queries.read(tmp_path / "queries", Problems())


@pytest.mark.parametrize("rate", [0.02, 0.1, 0.3])
def test_the_threshold_keeps_to_the_rate_on_new_queries(rate):
    chance = np.random.default_rng(0)

    true_rates = np.array([1 - conformal_bound(sorted(chance.random(500)), rate) for _ in range(1000)])
    assert 0.6 * rate < true_rates.mean() < rate
    assert np.mean(true_rates <= rate) > 0.78


@pytest.mark.parametrize("noise", [0, 3])
def test_a_logistic_fit_ends_where_scikit_learns_does(noise):
    chance = np.random.default_rng(0)
    features = chance.normal(size=(400, 5))
    features /= features.std(axis=0)
    labels = features @ chance.normal(size=5) + noise * chance.normal(size=400) > 0
    expected = LogisticRegression(C=1, fit_intercept=False, tol=1e-8).fit(features, labels).coef_[0]
    found = regression.logistic(features, labels, np.ones(400), np.zeros(5), np.full(5, 0.5))
    assert found == pytest.approx(expected, abs=0.01)


def test_too_few_scores_for_the_rate_give_a_threshold_that_nothing_passes():
    assert conformal_bound([0.1] * 8, 0.1) == np.inf


def test_a_ridge_fit_ends_where_scikit_learns_does():
    chance = np.random.default_rng(0)
    features, importance = chance.normal(2, 1, size=(200, 5)), chance.random(200)
    values = features @ chance.normal(size=5) + chance.normal(size=200)
    expected = Ridge(alpha=3).fit(features, values, importance).coef_
    assert regression.ridge(features, values, importance, 3) == pytest.approx(expected)


def test_no_rate_makes_a_result_of_a_hit_that_is_more_likely_wrong_than_right(world, clone):
    reply = world.open(clone, CAMBIUM_FALSE_ANSWER_RATE=0.9).call("recall", query="relay", explain=True)
    assert reply["threshold"] == 0.5


def test_ranking_figures_agree_with_trec_eval():
    chance = np.random.default_rng(0)
    keys = list("abcdefghijklmnopqrst")
    outcomes = [
        Outcome(chance.permutation(keys)[:10].tolist(), 0.5, True, frozenset(chance.choice(keys, 1 + n % 13).tolist()))
        for n in range(50)
    ]
    qrels = {str(n): dict.fromkeys(found.relevant, 1) for n, found in enumerate(outcomes)}
    run = {str(n): {key: -float(rank) for rank, key in enumerate(found.ranked)} for n, found in enumerate(outcomes)}
    measures = {"ndcg@10": ir_measures.nDCG @ 10, "mrr": ir_measures.RR, "hit@5": ir_measures.Success @ 5}
    expected = ir_measures.calc_aggregate(measures.values(), qrels, run)
    figures = metrics.summarise(outcomes)
    for name, measure in measures.items():
        assert figures[name]["value"] == pytest.approx(expected[measure], abs=1e-4)


def test_abstention_figures_count_what_they_say():
    right, wrong, nothing = frozenset("a"), frozenset("b"), frozenset()
    cases = [
        (right, 0.95, True),
        (right, 0.15, False),
        (wrong, 0.95, True),
        (right, 0.95, True),
        (nothing, 0.15, False),
    ]
    figures = metrics.summarise([Outcome(["a"], level, answered, relevant) for relevant, level, answered in cases])
    values = {name: figures[name]["value"] for name in ("right", "wrong", "false", "calibration_error")}
    assert values == {"right": 0.5, "wrong": 0.25, "false": 0, "calibration_error": pytest.approx((0.85 + 0.7) / 5)}


def test_the_gate_fails_on_a_drop_and_never_on_a_gain():
    baseline = {"with asks": {"right": 0.8, "false": 0.1}}
    assert gate.drops({"with asks": {"right": 0.9, "false": 0.0}}, baseline) == []
    assert len(gate.drops({"with asks": {"right": 0.7, "false": 0.2}}, baseline)) == 2

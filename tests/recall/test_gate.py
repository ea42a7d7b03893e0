import json

import pytest
from typer.testing import CliRunner

from cambium.cli.commands import app
from tests.following.repos import DEPLOY, TOML, commit
from tests.support.world import write_local

ROLLBACK = "rollback: shipit undo within ten minutes"
FREEZE = "freeze: nothing is released between Friday noon and Monday morning"
UNRELATED = "how often should orchids be repotted"
GOOD = {ROLLBACK: ["docs/deploy.md#Rollback"], FREEZE: ["docs/deploy.md"], UNRELATED: []}
OTHER = "# Caf\u00e9 guide\n\n## Beans, milk\n\nGrind them finely.\n\n## Freeze\n\nIce is in the top drawer.\n"


@pytest.fixture
def run(project, tmp_path, monkeypatch):
    commit(project, {"cambium.toml": TOML, "docs/deploy.md": DEPLOY, "docs/our cafe.md": OTHER})
    monkeypatch.chdir(project)

    def run(labels, *options, extra="", **settings):
        lines = [json.dumps({"query": query, "relevant": relevant}) for query, relevant in labels.items()]
        (tmp_path / "q.jsonl").write_text("\n".join([*lines, extra]), encoding="utf-8")
        return CliRunner().invoke(app, ["eval", str(tmp_path / "q.jsonl"), *map(str, options)], env=settings)

    return run


def test_shares_pass_at_the_bound_and_a_miss_names_only_the_queries_that_failed(run):
    assert run(GOOD, "--min-right", 1, "--max-false", 0).exit_code == 0
    bad = GOOD | {FREEZE: ["docs/our cafe.md"], "shipit undo, previous containers still warm": []}
    assert run(bad).exit_code == run(bad, "--min-right", 0.5, "--max-false", 0.5).exit_code == 0
    low, high = run(bad, "--min-right", 0.51), run(bad, "--max-false", 0.49, "--json")
    assert (low.exit_code, high.exit_code) == (1, 1)
    assert f'"{FREEZE}": wrong; expected docs/our cafe.md; best hit docs/deploy.md#Deploying > Freeze' in low.stdout
    assert ROLLBACK not in low.stdout
    [miss] = json.loads(high.stdout)["misses"]
    assert miss["queries"] == [
        '"shipit undo, previous containers still warm": false; best hit docs/deploy.md#Deploying > Rollback'
    ]
    for share in ("90", "90%", "0,9", "nan", "-0.1"):
        assert run(GOOD, "--min-right", share).exit_code == 2


def test_a_docs_change_that_loses_an_answer_fails_against_the_baseline(run, project, tmp_path):
    baseline, released = tmp_path / "baseline.json", tmp_path / "released.json"
    before = run(GOOD, "--json").stdout
    baseline.write_text(before, encoding="utf-16")  # as PowerShell redirects
    released.write_text(json.dumps({"figures": json.loads(before)["figures"]}), encoding="utf-8")
    assert run(GOOD, "--baseline", baseline).exit_code == run(GOOD, "--baseline", released).exit_code == 0
    commit(project, {"docs/deploy.md": DEPLOY.replace("Run `shipit undo` within ten minutes", "Ask someone")})
    for file, told in ((baseline, f'"{ROLLBACK}": right, now lead'), (released, f'"{ROLLBACK}": lead')):
        done = run(GOOD, "--baseline", file)
        assert done.exit_code == 1 and told in done.stdout and FREEZE not in done.stdout


def test_a_gate_fails_on_what_it_cannot_check(run, tmp_path):
    def fails(cause, labels, *options, **more):
        done = run(labels, *options, **more)
        assert done.exit_code == 1 and cause in done.output, done.output

    fails("right answers cannot be checked", {UNRELATED: []}, "--min-right", 0)
    fails("false answers cannot be checked", {ROLLBACK: GOOD[ROLLBACK]}, "--max-false", 1)
    for label in ("docs/gone.md", "docs/deploy.md#Gone", "k-ffffffff", "Freeze", "#", "docs"):
        fails(f'"{FREEZE}": {label}', GOOD | {FREEZE: [label]}, "--min-right", 0)
    fails(f'"{FREEZE}": docs/gone.md', {FREEZE: ["docs/gone.md"]}, "--min-right", 0)
    fails("None of the queries can be used", {FREEZE: ["docs/gone.md"]})
    fails("could not be read: 1", GOOD, "--min-right", 0, extra='{"query": "cut short')
    fails("CAMBIUM_MODEL=none", GOOD, "--min-right", 0, CAMBIUM_MODEL=str(tmp_path / "no-model"))
    file = tmp_path / "baseline.json"
    fails("Could not read", GOOD, "--baseline", file)
    for cause, text in {
        "is empty": "",
        "is no baseline": '{"error": "It failed"}',
        "no figures": '{"figures": {}}',
        "none of the queries": run({"another question": []}, "--json").stdout,
        "had hybrid retrieval": run(GOOD, "--json").stdout.replace('"keyword"', '"hybrid"'),
    }.items():
        file.write_text(text, encoding="utf-8")
        fails(cause, GOOD, "--baseline", file)


def test_a_label_names_a_file_or_heading_however_it_is_typed(run, project):
    write_local(project, [{"id": "k-00000001", "content": "Invoices are numbered per country."}])
    right = ["docs/deploy.md", "./docs/deploy.md", "docs\\deploy.md", "docs/deploy.md#rollback", "Rollback"]
    right += ["#rollback", "docs/deploy.md#Deploying", "docs/deploy.md # Deploying > Rollback"]
    right += ["k-00000001 docs/deploy.md", "k-00000001, docs/deploy.md#Rollback"]
    wrong = ["docs/deploy.md#Freeze", "docs/our cafe.md", "docs/our cafe.md#Beans, milk", "#caf%C3%A9-guide"]
    wrong += ["Cafe\u0301 guide"]
    labels = {f"{ROLLBACK}{' *' * place}": label for place, label in enumerate([*right, *wrong])}
    reply = json.loads(run(labels, "--json").stdout)
    assert reply["unknown_labels"] == []
    assert [row["outcome"] for row in reply["queries"]] == ["right"] * len(right) + ["wrong"] * len(wrong)
    # A file of two sections is one answer, so finding either is a perfect ranking.
    assert json.loads(run({ROLLBACK: "docs/deploy.md"}, "--json").stdout)["figures"]["ndcg@10"]["value"] == 1

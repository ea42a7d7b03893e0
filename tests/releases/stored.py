"""Has a release fill a store of each scope, keeps its files, and lays them out again for a test."""

import json
import os
from functools import partial
from pathlib import Path

from tests.releases.support import Runner
from tests.support.world import git, local_items, remote_items

WORLD = "<world>"  # in the kept files, stands for the folder that they were written in
MODELS = ("none", "default")
_GH = """#!/bin/sh
case "$2" in create) echo https://example.com/org/pull/1 ;; *) echo '[]' ;; esac
"""
_NOTES = {
    "refund": "Send an idempotency key with every refund.",
    "webhook": "Providers redeliver a webhook after ten seconds, so ignore repeated event ids.",
    "locks": "Session advisory locks do not hold behind a transaction pooler.",
    "money": "Amounts are integers in the minor unit: 5 € is 500, and 日本円 has no decimals.",
    "deploy": "Drain the queue workers before each deploy.",
    "clock": "Schedule invoices in UTC, since daylight saving repeats an hour.",
    "retry": "Retry failed payouts with exponential backoff.",
}
_PROJECT = {
    "cambium.toml": '[sources]\ndocs = ["docs/*.md"]\n',
    "docs/runbook.md": "# Runbook\n\n## Rollback\n\nRun `shipit undo` within the hour.\n\n"
    "## Freeze\n\nNothing ships between Friday noon and Monday morning.\n",
    "src/limits.py": "PAYLOAD_LIMIT = 1048576\n",
}
# A stand-in for a model, which has asks for two texts and nothing of use for the others.
_MODEL = """case "$(cat)" in *'Friday noon'*) echo '- may pixies ship at weekends' ;;
*'payload limit'*) echo '- how big may a payload be' ;; *) echo '- why do the gremlins sing' ;; esac"""
SECTION_ASKS = {"goblins broke production": "shipit undo", "may pixies ship at weekends": "Friday noon"}
_PHRASINGS = ("{}", "what about {}", "help with {}", "problem with {}", "rule for {}")
_UNKNOWN = ("zebra stripes", "violin tuning", "sourdough starter", "glacier hiking", "comet orbit", "tulip bulbs")


def with_stand_in_gh(world):
    """A PATH on which no real `gh` can be reached."""
    program = world.folder / "bin" / "gh"
    program.parent.mkdir(exist_ok=True)
    program.write_text(_GH, encoding="utf-8")
    program.chmod(0o755)
    return f"{program.parent}{os.pathsep}{os.environ['PATH']}"


def write(code, world, target):
    """Keeps the files in `target`. Returns what `cambium calibrate` said, for each model."""
    team, org = world.remote("billing"), world.remote("org")
    is_first_release = not (code.root / "cambium" / "following").is_dir()
    if not is_first_release:
        world.commit_to(team, "main", _PROJECT)
    clone, org_clone = world.clone(team), world.clone(org)
    with Runner(code) as runner:
        runner.call(clone, "setup", project_repo=str(clone), agent_id="ada", org_repo=str(org_clone))
        ids = _fill(runner, clone)
        if not is_first_release:
            _fill_further(runner, clone, ids)
        runner.close(clone)
        runner.printed(clone, "sync")
        calibrations = _calibrate(code, clone, ids, target)
        for name in ("webhook", "locks"):  # a team item and a local one, left in the journal alone
            runner.call(clone, "recall", query=ids[name], limit=1)
        runner.kill(clone)

    home = clone / ".cambium"
    kept = {
        f"local/{path.relative_to(home)}": path.read_text(encoding="utf-8")
        for path in home.rglob("*")
        # The folder's own .gitignore would keep all of it out of this repository.
        if path.is_file() and path.suffix != ".lock" and path.relative_to(home).parts[0] not in ("index", ".gitignore")
    }
    for folder, paths in (("local/index", home.glob("index/enrich.json")), ("kept", clone.glob(".git/cambium/kept/*"))):
        kept |= {f"{folder}/{path.name}": path.read_text(encoding="utf-8") for path in paths if path.suffix != ".lock"}
    for scope, remote, branch in (("team", team, "cambium"), ("org", org, "main"), ("project", team, "main")):
        for name in git(remote, "ls-tree", "-r", "--name-only", branch).splitlines():
            kept[f"{scope}/{name}"] = git(remote, "show", f"{branch}:{name}") + "\n"
    kept["config.json"] = (Path.home() / ".cambium" / "config.json").read_text(encoding="utf-8")
    for name, text in kept.items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_text(text.replace(str(world.folder), WORLD), encoding="utf-8")
    return calibrations


def _fill(runner, clone):
    def call(tool, **arguments):
        reply = runner.call(clone, tool, **arguments)
        assert "message" not in reply or "via" in reply, f"{tool} was refused: {reply}"
        return reply

    ids = {}
    for name, content in _NOTES.items():
        fields = {"why": "It caused an outage.", "tags": ["payments", name], "valid_while": "We bill by card."}
        fields |= {"asks": [f"what goes wrong with {name}?"], "type": "skill" if name == "deploy" else "memory"}
        earlier = call("capture", content=f"Nobody need think about {name}.") if name == "locks" else None
        fields |= {"supersedes": earlier["item"]["id"]} if earlier else {}
        ids[name] = item_id = call("capture", content=f"Draft: {content}", kind="gotcha", **fields)["item"]["id"]
        call("endorse", item_id=item_id, note="Given to the draft.")
        call("revise", item_id=item_id, content=content)
        call("endorse", item_id=item_id, note="Holds in general.")
        call("verify_entry", item_id=item_id, note="Checked in staging.")
        call("recall", query=item_id, limit=1)
    call("record_need", content="A sandbox for chargebacks is missing.", why="Disputes go untested.", tags="tooling")
    for scope in ("local", "team", "org"):
        item_id = call("capture", content=f"Fax the {scope} ledger every Friday.")["item"]["id"]
        for wider in {"local": (), "team": ("team",), "org": ("team", "org")}[scope]:
            call("promote", item_id=item_id, to_scope=wider, force=True)
        call("deprecate", item_id=item_id, reason="The fax is gone.")

    exported = [{"id": "faq-1", "content": "Receipts are kept for seven years.", "timestamp": "2025-01-02T03:04:05Z"}]
    (clone / "faq.json").write_text(json.dumps([exported[0] | {"asks": ["how long do we keep receipts?"]}]), "utf-8")
    call("import_memory", source="json", path=str(clone / "faq.json"))
    (clone / ".context").mkdir()
    decision = {"id": "dec-001", "summary": "Number credit notes separately", "why_chosen": "Auditors ask for it."}
    for status in ("active", "deprecated"):
        decisions = [decision, {"id": "dec-002", "summary": "Print statements monthly", "status": status}]
        (clone / ".context" / "decisions.json").write_text(json.dumps(decisions), encoding="utf-8")
        call("distill")

    runner.configure(clone, CAMBIUM_RECALL_CREDIT="daily")
    call("recall", query=ids["deploy"], limit=1)
    runner.close(clone)
    runner.configure(clone)
    for name in ("refund", "webhook", "deploy", "clock", "retry"):
        call("promote", item_id=ids[name])
    call("generalize", item_id=ids["clock"], org_content="Schedule recurring work in UTC.", note="Also for reports.")
    call("promote", item_id=ids["refund"], to_scope="org", org_content="Send an idempotency key with every write.")
    runner.configure(clone, CAMBIUM_ORG_PR="true")
    call("promote", item_id=ids["retry"], to_scope="org")
    runner.configure(clone)

    # They share no word with any item, so they stay unanswered whatever the threshold becomes.
    for query in ("quokka habitat", "quokka habitat", "xylophone varnish"):
        call("recall", query=query)
    call("feedback", query="xylophone varnish", helpful=False)
    call("feedback", query="bank holidays", item_id=ids["money"], helpful=False)
    call("feedback", query=_NOTES["locks"], item_id=ids["locks"])
    call("feedback", query="yen rounding", item_id=ids["money"])
    return ids


def _fill_further(runner, clone, ids):
    """Store what the first release could not: anchors, disputes, merges, dismissals, and asks of each kind."""
    call = partial(runner.call, clone)
    call("capture", content="The payload limit is 1048576 bytes.", files=["src/limits.py"])
    call("capture", content="Queue workers now drain by themselves.", supersedes=ids["deploy"])
    going, staying = (
        call("capture", content=content, asks=[ask])["item"]["id"]
        for content, ask in (("Void stale quotes nightly.", "old quotes"), ("Expire offers each night.", "old offers"))
    )
    call("recall", query=going, limit=1)
    call("merge", item_id=going, into=staying)
    ask, text = next(iter(SECTION_ASKS.items()))
    call("feedback", query=ask, item_id=call("recall", query=text)["results"][0]["id"])
    call("recall", query="marzipan kayak")
    call("dismiss", query="marzipan kayak")
    call("dismiss", ids=[ids["refund"], ids["retry"]])
    runner.close(clone)
    done = runner.code.cli(clone, "enrich", "--command", _MODEL, "--yes", "--json")
    assert done.returncode == 0, done.stdout + done.stderr


def _calibrate(code, clone, ids, target):
    topics = [(" ".join(_NOTES[name].split()[1:5]), [ids[name]]) for name in _NOTES]
    topics += [(topic, []) for topic in _UNKNOWN]
    lines = [{"query": way.format(topic), "relevant": relevant} for topic, relevant in topics for way in _PHRASINGS]
    target.mkdir(parents=True)
    (target / "queries.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
    calibrations = {}
    for model in MODELS:
        done = code.cli(clone, "calibrate", target / "queries.jsonl", "--json", CAMBIUM_MODEL=model)
        assert done.returncode == 0, done.stdout + done.stderr
        reply = json.loads(done.stdout)
        status = json.loads(code.cli(clone, "status", "--json", CAMBIUM_MODEL="none").stdout)
        calibrations[model] = {name: reply[name] for name in ("retrieval", "queries", "from_feedback")}
        # Both are fitted on the same queries, so status names them alike.
        calibrations[model] |= {"file": Path(reply["file"]).name, "named": status["index"]["calibration"]}
    return calibrations


class Restored:
    """The kept files, back in a clone, on two remotes and in the home folder."""

    def __init__(self, world, source):
        def texts(part):
            paths = filter(Path.is_file, (source / part).rglob("*"))
            return {str(path.relative_to(source / part)): text(path) for path in paths}

        def text(path):
            return path.read_text(encoding="utf-8").replace(WORLD, str(world.folder))

        self.team, self.org = world.remote("billing"), world.remote("org")
        world.commit_to(self.team, "cambium", texts("team"))
        world.commit_to(self.org, "main", texts("org"))
        if project := texts("project"):
            world.commit_to(self.team, "main", project)
        self.clone = world.clone(self.team)
        world.clone(self.org)
        files = {self.clone / ".cambium" / name: content for name, content in texts("local").items()}
        files[Path.home() / ".cambium" / "config.json"] = text(source / "config.json")
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content, encoding="utf-8")
        self.kept = self.clone / ".git" / "cambium" / "kept"
        for name, content in texts("kept").items():
            assert files[self.clone / ".cambium" / name] == content
            self.kept.mkdir(parents=True, exist_ok=True)
            (self.kept / name).hardlink_to(self.clone / ".cambium" / name)

    def items(self):
        """As they are in the files, by scope."""
        return {
            "local": local_items(self.clone),
            "team": remote_items(self.team),
            "org": remote_items(self.org, "main"),
        }


def answers(call, restored, items=None):
    """What `call(tool, **arguments)` says of the store. Nothing here depends on a score."""
    ids = sorted(item_id for held in (items or restored.items()).values() for item_id in held)
    replies = {item_id: call("get_item", item_id=item_id) for item_id in ids}
    status = call("status")
    return {
        "items": {item_id: {"scope": reply["scope"], "item": reply["item"]} for item_id, reply in replies.items()},
        "recalls": {item_id: reply["item"]["trust"]["recalls"] for item_id, reply in replies.items()},
        "gaps": {gap["query"]: gap for gap in call("knowledge_gaps")["gaps"]},
        "status": {name: status[name] for name in ("configured", "me", "project", "scopes", "imported")},
        # The reference calls these only "object", so their fields are taken from a reply.
        "status_fields": {name: dict.fromkeys(status[name], True) for name in ("index", "substrates")},
        "pending": call("review_promotions")["org_prs_pending"],
    }

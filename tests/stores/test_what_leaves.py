"""Nothing private reaches a remote or a limited token, whichever tools are called."""

import json
import re
import subprocess
from contextlib import closing
from random import Random

import pytest

from cambium import tools
from cambium.base.errors import Refusal
from cambium.following import generated
from cambium.following.catalog import searched
from cambium.notes.items import Item
from cambium.runtime.scoped_workspace import ScopedSession
from cambium.writing import asks
from tests.following.repos import DEPLOY, TOML, commit
from tests.stores.host import Host
from tests.stores.rig import RULE, note, script, tip
from tests.support.world import git, ids, local_items, remote_items, write_local

MARK = re.compile("zz[a-z]{2}")
PLAN = "# Reorg zzheading\n\nThe zztext team merges into the platform group next quarter.\n"
PRIVATE = [
    "MYSQL_PWD=zzpw7Qp2 mysql -h db2 hangs",
    "connect to postgres://app:zzurl9x@db/app",
    "write to jane.zzmail@customer.com first",
    "log in with ghp_zztoken" + "a1B2c3D4e5" * 3,
]


def everything_in(remote):
    """Return every object of a repository, reachable or not, and the names of its refs."""
    objects = subprocess.run(["git", "cat-file", "--batch-all-objects", "--batch"], cwd=remote, capture_output=True)
    return objects.stdout.decode(errors="replace") + git(remote, "for-each-ref")


class User:
    """Someone in a clone with a pushed page, and another on a branch that is not pushed."""

    def __init__(self, rig, **settings):
        commit(rig.clone, {"cambium.toml": TOML, "docs/deploy.md": DEPLOY})
        git(rig.clone, "push", "--quiet")
        git(rig.clone, "checkout", "--quiet", "-b", "plans")
        commit(rig.clone, {"plans/zzpath.md": PLAN}, "Plan the zzmessage\n\nIt explains the platform group at length.")
        self.session = rig.world.cleanup.enter_context(rig.session(CAMBIUM_ORG_REPO=rig.org_clone, **settings))
        self.space = self.session.state().space
        self.plan, self.rollback = self.id_of("zztext"), self.id_of("shipit undo")

    def __call__(self, tool, **arguments):
        reply = tools.run(self.session, tool, arguments)
        assert "unexpectedly" not in reply.get("error", ""), (tool, arguments)
        return reply

    def id_of(self, words):
        return next(item.id for _, item in searched(self.space.catalog()) if words in item.content)

    def finds(self, query):
        reply = self("recall", query=query)
        return ids(reply["results"] + reply["weak_matches"])

    def enrich(self, item_id, ask, *, share):
        text = generated.text_hash(self.space.catalog().get(item_id).item)
        generated.save(self.space, {item_id: generated.Generated(text, [ask], "a model")}, print, share=share)

    def sync(self):
        self.space.syncer.fetch_now()
        asks.share_waiting(self.space, print)


def test_notes_on_an_earlier_body_stay_with_its_history(rig):
    user = User(rig)
    item_id, twin = (user("capture", content=f"Give {name} a discount.")["item"]["id"] for name in ("zzone", "zztwo"))
    for each in (item_id, twin):
        user("endorse", item_id=each, note="Give zzname a discount.")
    user("verify_entry", item_id=item_id, note="Asked zzname.")
    user("revise", item_id=item_id, content="Some clients get a discount.")
    user("endorse", item_id=item_id, note=PRIVATE[0])
    assert "Endorse it with another note" in user("promote", item_id=item_id)["message"]
    user("endorse", item_id=item_id, note="Checked.")

    assert user("promote", item_id=item_id)["status"] == "promoted"
    assert user("merge", item_id=twin, into=item_id)["status"] == "merged"

    assert MARK.findall(everything_in(rig.remote)) == []
    assert "Checked." in everything_in(rig.remote)
    kept = user("get_item", item_id=item_id)["kept_here"]
    assert kept["remarks"] == ["Give zzname a discount.", PRIVATE[0]]
    assert [entry["last_verified_note"] for entry in kept["history"]] == ["Asked zzname."]


def test_a_note_that_stays_is_kept_without_any_history_until_it_is_forgotten(rig):
    item_id = rig.call("capture", content=RULE)["item"]["id"]
    for said in (PRIVATE[0], "Checked."):
        rig.call("endorse", item_id=item_id, note=said)

    assert "keeps 1 note" in rig.call("promote", item_id=item_id)["warnings"][0]

    assert MARK.findall(everything_in(rig.remote)) == []
    assert rig.call("get_item", item_id=item_id)["kept_here"]["remarks"] == [PRIVATE[0]]
    rig.call("revise", item_id=item_id, forget=True)
    assert "kept_here" not in rig.call("get_item", item_id=item_id)


def test_a_sync_that_finishes_a_promotion_succeeds_and_says_what_stayed(rig):
    earlier = {"content": "Give zzname a discount.", "why": "", "replaced_at": "2026-01-01T00:00:00+00:00"}
    rig.seed_team(note("k-1", history=[earlier]))
    rig.seed_org(note("k-1"))

    done = rig.cli("sync", "--json", CAMBIUM_ORG_REPO=rig.org_clone)

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["warnings"] == ["The history of k-1 (1 earlier version) stays in this clone."]
    assert (remote_items(rig.remote), MARK.findall(everything_in(rig.org))) == ({}, [])


def test_asks_for_a_page_work_here_and_leave_only_after_it(rig):
    user = User(rig)
    reply = user("feedback", query="who is my gremlin boss", item_id=user.plan)
    assert (reply["ask_added"], reply["shared"], "pushed" in reply["message"]) == (True, False, True)
    user.enrich(user.plan, "trolls zzdraft", share=True)
    user.enrich(user.rollback, "ogres zzkept", share=False)
    assert user.finds("gremlin") == user.finds("trolls") == [user.plan]
    assert user("promote", item_id=user.plan, force=True)["status"] == "not_eligible"
    assert user("feedback", query="pixies ate production", item_id=user.rollback)["shared"]
    user.sync()
    assert not MARK.findall(everything_in(rig.remote)) and not asks.are_waiting(user.space)

    commit(rig.clone, {"plans/zzpath.md": PLAN.replace("zztext", "mobile")})
    git(rig.clone, "push", "--quiet", "origin", "plans")
    assert asks.are_waiting(user.space)
    user.sync()
    shared = json.dumps(remote_items(rig.remote))
    assert "gremlin" in shared and "zzdraft" not in shared and "zzkept" not in shared
    assert (user.finds("gremlin"), user.finds("ogres")) == ([user.plan], [user.rollback])


def test_a_tool_that_checks_nothing_is_still_stopped(rig):
    user = User(rig)
    stub = {"id": "a-1", "content": "", "status": "attached", "attached_to": {"id": user.plan, "ref": "zzpath"}}
    for scope, entry in [
        ("team", stub),
        ("team", note("k-1", trust={})),
        ("team", note("k-1", unknown={"deep": [PRIVATE[0]]})),
        ("org", note("k-1", trust={"recalls": 9})),
        ("org", note("k-1", "See src/db.py")),
    ]:
        with pytest.raises(Refusal):
            user.space.stores[scope].write(lambda draft, entry=entry: draft.put(Item(**entry)), "Add", print)
    assert remote_items(rig.remote) == remote_items(rig.org, "main") == {}


def test_history_stays_and_a_dry_run_shows_what_would_leave(rig, monkeypatch):
    monkeypatch.setenv("CAMBIUM_ORG_REPO", str(rig.org_clone))
    rig.seed_team(note("k-old", "Never retry."))
    body = f"{PRIVATE[0]}; {PRIVATE[2]}"
    item_id = rig.call("capture", content=body, asks=["why does src/pay.py retry"], supersedes="k-old")["item"]["id"]
    assert rig.call("promote", force=True)["refused"][0]["secrets"] == ["E-mail Address", "Password"]
    rig.call("revise", item_id=item_id, content=RULE)
    rig.call("endorse", item_id=item_id)
    for scope, remote, branch in (("team", rig.remote, "cambium"), ("org", rig.org, "main")):
        before = local_items(rig.clone)
        preview = rig.call("promote", item_id=item_id, to_scope=scope, dry_run=True)
        assert local_items(rig.clone) == before
        assert "stays in this clone" in rig.call("promote", item_id=item_id, to_scope=scope)["warnings"][0]
        shown, left = preview.get("item") or preview["items"][0], remote_items(remote, branch)[item_id]
        differing = {name for name in shown | left if shown.get(name) != left.get(name)}
        assert differing <= {"scope", "promoted_at", "last_verified", "updated_at"}
        assert ids(preview.get("also_written", [])) == ["k-old"] * (scope == "team")
        assert not MARK.findall(everything_in(remote))
    kept = rig.call("get_item", item_id=item_id)["kept_here"]
    assert (kept["history"][0]["content"], kept["asks"], left["asks"]) == (body, ["why does src/pay.py retry"], [])


def test_what_is_revised_out_of_a_team_item_leaves_its_file(rig):
    rig.seed_team(note("k-1", PRIVATE[0], history=[{"content": f"Once, {PRIVATE[0]}"}]), note("k-2", "Say zzword."))
    assert "git's history still has it" in rig.call("revise", item_id="k-1", content=RULE)["warnings"][0]
    assert "git's history" in rig.call("revise", item_id="k-2", content=RULE, forget=True)["warnings"][0]
    assert "zz" not in json.dumps(remote_items(rig.remote))


def test_a_query_that_may_not_leave_works_here(rig):
    rig.seed_team(note("k-team"))
    rig.seed_org(note("k-org"))
    user, tips = User(rig), (tip(rig.remote), tip(rig.org, "main"))
    queries = [*PRIVATE, "gremlins password: zzword", "trolls mail zzsupport@acme.com", "ogres amqp://zzme:zzme@mq"]
    for item_id, query in [*(("k-team", query) for query in queries), ("k-org", "pixies in billing's src/zzfile.py")]:
        reply = user("feedback", query=query, item_id=item_id)
        assert (reply["ask_added"], reply["shared"], user.finds(query)[0]) == (True, False, item_id), query
        assert "stays here" in reply["warnings"][-1]
    user.sync()
    assert (tip(rig.remote), tip(rig.org, "main")) == tips
    assert user("feedback", query="git@github.com: Permission denied (using password: YES)", item_id="k-team")["shared"]


def test_an_ask_waits_for_the_remote_and_for_room(rig):
    full = [f"question {number}" for number in range(10)]
    rig.seed_team(note("k-1"), note("k-full", asks=full))
    user, hook = User(rig), script(rig.remote / "hooks" / "pre-receive", "exit 1")
    for item_id, query in (("k-1", "gremlins"), ("k-full", "trolls")):
        assert not user("feedback", query=query, item_id=item_id)["shared"]
        assert user.finds(query) == [item_id]
    hook.unlink()
    user("revise", item_id="k-full", asks=full[1:])
    user.sync()
    assert [item["asks"][-1] for item in remote_items(rig.remote).values()] == ["gremlins", "trolls"]
    assert local_items(rig.clone) == {}


def test_a_body_meets_the_gate_of_each_scope_by_any_route(rig, monkeypatch):
    monkeypatch.setenv("CAMBIUM_ORG_REPO", str(rig.org_clone))
    rig.seed_org(note("k-org", example="Keep src/db.py small."))
    rig.seed_team(note("k-team"))
    write_local(rig.clone, [note("k-draft", "A draft.", trust={}), note("k-used", "Used.", trust={"recalls": 3})])
    before = tip(rig.org, "main")
    for going, staying in (("k-org", "k-draft"), ("k-team", "k-draft"), ("k-org", "k-used")):
        assert rig.call("merge", item_id=going, into=staying)["status"] == "not_eligible"
    assert rig.call("merge", item_id="k-team", into="k-used")["scope"] == "team"
    assert rig.call("promote", item_id="k-used", to_scope="org")["status"] == "not_eligible"
    assert rig.call("revise", item_id="k-org", content="Edit src/db.py")["status"] == "not_generalized"
    assert rig.call("undo", item_id="k-org")["status"] == "not_generalized"
    assert tip(rig.org, "main") == before


@pytest.mark.parametrize("scope", ["local", "team"])
def test_a_merge_keeps_within_the_limit_and_is_undone_whole(rig, scope):
    def seven(word):
        return ["shared question", *(f"{word} {number}" for number in range(6))]

    items = [note("k-1", why="", asks=seven("gremlins"), tags=["a"], trust={"recalls": 1, "endorsements": []})]
    items.append(note("k-2", "Other words.", asks=seven("trolls"), tags=["a", "b"], failures=["3fa9c01b77de"]))
    write_local(rig.clone, items) if scope == "local" else rig.seed_team(*items)
    before = [rig.call("get_item", item_id=item_id) for item_id in ("k-1", "k-2")]
    reply = rig.call("merge", item_id="k-2", into="k-1")
    assert (len(reply["item"]["asks"]), reply["item"]["why"]) == (10, "k-2")
    assert "trolls 5" in " ".join(reply["warnings"])
    assert rig.call("get_item", item_id="k-1")["kept_here"]["asks"] == seven("trolls")[-3:]
    rig.call("undo", item_id="k-2")
    after = [rig.call("get_item", item_id=item_id) for item_id in ("k-1", "k-2")]
    del after[0]["item"]["updated_at"]
    assert (after[0], after[1]["version"]) == (before[0], before[1]["version"])


class RandomUse:
    """Calls of every tool. Whatever starts with "zz" is private, and "yy" is for the team but not for the org."""

    def __init__(self, user, random, folder):
        self.user, self.random, self.folder = user, random, folder
        self.notes = ["k-team", "k-org"]
        self.draft = user("capture", content="An unproven zzdraft.")["item"]["id"]

    def text(self):
        plain = f"Rule {self.random.randrange(999)} about {self.random.choice(['retries', 'gremlins', 'queues'])}"
        return self.random.choice(PRIVATE) if self.random.random() < 0.25 else plain

    def arguments(self, tool):
        pick, text = self.random.choice, self.text
        one, other = pick(self.notes), pick(self.notes)
        any_id = pick([one, one, self.user.plan, self.user.rollback])
        query = "zzquery about the plan" if any_id == self.user.plan else text()
        edit = pick([{"content": text()}, {"why": text()}, {"asks": [query]}, {"tags": [query]}])
        if tool == "feedback" and self.random.random() < 0.3:
            any_id, query = one, "why does billing fail in src/yyfile.py"
        (self.folder / "notes.json").write_text(json.dumps([{"content": text()}]), encoding="utf-8")
        return {
            "capture": {"content": text(), "asks": [text()], "supersedes": pick(["", "", one])},
            "record_need": {"content": text()},
            "recall": {"query": query},
            "get_item": {"item_id": any_id},
            "revise": {"item_id": any_id, **edit},
            "undo": {"item_id": one},
            "merge": {"item_id": one, "into": other, "reason": text()},
            "feedback": {"item_id": any_id, "query": query, "helpful": self.random.random() < 0.8},
            "endorse": {"item_id": one, "note": text()},
            "verify_entry": {"item_id": one, "note": text()},
            "deprecate": {"item_id": one, "reason": text()},
            "generalize": {"item_id": one, "org_content": text()},
            "promote": pick([{}, {"item_id": any_id}, {"item_id": one, "to_scope": "org", "org_content": text()}]),
            "dismiss": {"ids": [one]},
            "export_markdown": {"scope": "org"},
            "import_memory": {"source": "json", "path": str(self.folder / "notes.json")},
        }.get(tool, {})

    def step(self, tool):
        user = self.user
        if tool == "share a note":
            self.notes.append(item_id := user("capture", content="A zzfirst wording.")["item"]["id"])
            user.enrich(item_id, "zzfirst question", share=True)
            user("revise", item_id=item_id, content=self.text())
            user("endorse", item_id=item_id)
            for scope in ("team", "org")[: self.random.randint(1, 2)]:
                user("promote", item_id=item_id, to_scope=scope)
        elif tool == "enrich":
            user.enrich(user.plan, "zzgenerated", share=True)
            user.enrich(user.rollback, "zzkept", share=False)
        elif tool == "merge into a draft":
            if shared := [one for one in self.notes if user.space.catalog().get(one).scope != "local"]:
                user("merge", item_id=self.random.choice(shared), into=self.draft)
        elif tool == "sync":
            user.sync()
            user.space.upkeep.fold("team")
        elif (reply := user(tool, **self.arguments(tool))).get("status") == "captured":
            self.notes.append(reply["item"]["id"])


@pytest.mark.parametrize(("seed", "by_pull_request"), [(1, False), (2, True)])
def test_no_private_text_leaves_whatever_is_called(rig, seed, by_pull_request):
    rig.seed_team(note("k-team"))
    rig.seed_org(note("k-org"))
    host = Host(rig) if by_pull_request else None
    use = RandomUse(user := User(rig, CAMBIUM_ORG_PR=by_pull_request), Random(seed), rig.world.folder)
    writers = [name for name, tool in tools.TOOLS.items() if tool.pushes]
    steps = [*tools.TOOLS.keys() - {"setup"}, *(*writers, "share a note", "feedback") * 4]
    steps = sorted([*steps, *("enrich", "merge into a draft", "sync") * 2])
    use.random.shuffle(steps)
    for step in steps:
        use.step(step)

    team, org = everything_in(rig.remote), everything_in(rig.org) + json.dumps(host and host.requests)
    assert "Rule " in team and "Rule " in org
    assert not MARK.findall(team + org)
    assert "yyfile" not in org
    with closing(ScopedSession(user.session, frozenset({"team", "org"}), writable=False)) as limited:
        calls = [(name, {}) for name in tools.TOOLS if tools.TOOLS[name].access == "read"]
        calls += [("get_item", {"item_id": f"{kept}{one}"}) for one in (*use.notes, user.plan) for kept in ("", "a-")]
        calls += [("recall", {"query": query}) for query in ("platform group", "mysql hangs", "wording", "shipit undo")]
        calls += [("export_markdown", {"scope": "all"}), ("get_item", {"item_id": user.rollback})]
        replies = json.dumps([tools.run(limited, name, arguments, writable=False) for name, arguments in calls])
    assert "shipit undo" in replies and not MARK.findall(replies)

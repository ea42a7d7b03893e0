from tests.enrich.support import CACHE, QUEUE, TOKENS, enrich, found, generated, note
from tests.following.repos import DEPLOY, TOML, commit
from tests.stores.host import Host
from tests.stores.rig import script, tip
from tests.support.world import git, local_items, remote_items, write_local


def test_one_run_serves_the_team_and_survives_the_released_code(world, rig, server, released):
    endorsed = note("k-queue", QUEUE, trust={"endorsements": [{"by": "ann", "note": "true"}]}, updated_at="2026-01-01")
    rig.seed_team(endorsed, note("k-tokens", TOKENS))
    commit(rig.clone, {"cambium.toml": TOML, "README.md": None, "docs/deploy.md": DEPLOY})
    git(rig.clone, "push", "--quiet")
    write_local(rig.clone, [note("k-cache", CACHE)])
    _, said = enrich(rig.clone, *server.options)
    assert "2 followed sections, 1 local item, 2 team items" in said
    team = remote_items(rig.remote)
    assert len(generated(team)) == 4
    assert {name: team["k-queue"][name] for name in endorsed} == endorsed
    assert list(generated(local_items(rig.clone))) == ["k-cache"]

    other = world.clone(rig.remote, "other/billing")
    assert enrich(other, "--dry-run")[0]["items"] == []
    released.call(other, "endorse", item_id="k-queue")
    released.call(other, "revise", item_id="k-tokens", content=TOKENS.replace("an hour", "a day"))
    released.close(other)
    teammate = world.open(other)
    assert (found(teammate, "gremlins"), found(teammate, "ogres")) == (["k-queue"], [])
    [section] = found(teammate, "goblins")
    teammate.call("revise", item_id=section, asks=["elves want the old build"])
    commit(other, {"docs/deploy.md": DEPLOY.replace("Monday", "Sunday")})
    git(other, "push", "--quiet")
    server.take_ids()
    enrich(other, *server.options)
    assert server.take_ids() == ["k-tokens", *found(teammate, "pixies")]

    assert enrich(other, "--remove")[0]["items_by_store"] == {"local": 0, "team": 4}
    assert len(remote_items(rig.remote)) == 3  # the notes, and what a person attached
    assert (found(teammate, "gremlins goblins pixies"), found(teammate, "elves")) == ([], [section])


def test_a_recalled_section_goes_first_and_its_asks_can_stay_in_the_clone(world, project, server):
    commit(project, {"cambium.toml": TOML, "docs/deploy.md": DEPLOY})
    write_local(project, [note("k-cache", CACHE)])
    cambium = world.open(project)
    section = found(cambium, "Friday noon")[0]
    cambium.call("recall", query=section)
    assert [row["id"] for row in enrich(project, "--dry-run", "--scope", "local")[0]["items"]] == ["k-cache"]
    _, said = enrich(project, *server.options, "--limit", 1, "--no-share")
    assert "stay in this clone" in said
    assert (server.take_ids(), found(cambium, "pixies")) == ([section], [section])
    assert not git(project, "for-each-ref", "refs/heads/cambium", "refs/cambium")


def test_answers_wait_while_the_remote_refuses_them(rig, server):
    rig.seed_team(note("k-queue", QUEUE))
    write_local(rig.clone, [note("k-cache", CACHE)])
    hook = rig.remote / "hooks" / "pre-receive"
    script(hook, "exit 1")
    error = enrich(rig.clone, *server.options, code=1)[0]["error"]
    assert "team store could not be written" in error
    assert "1 item got asks" in error
    hook.unlink()
    assert enrich(rig.clone, *server.options)[0]["sent"] == 0
    assert list(generated(remote_items(rig.remote))) == ["k-queue"]


def test_in_pull_request_mode_org_asks_are_proposed_once(rig, server):
    host, settings = Host(rig), {"CAMBIUM_ORG_REPO": rig.org_clone, "CAMBIUM_ORG_PR": 1}
    rig.seed_org(note("k-queue", QUEUE))
    before = tip(rig.org, "main")
    reply, _ = enrich(rig.clone, *server.options, **settings)
    [request] = host.requests
    assert (reply["enriched"], reply["proposed"], tip(rig.org, "main")) == (0, 1, before)
    assert request["url"] in reply["warnings"][0]
    assert enrich(rig.clone, *server.options, **settings)[0]["left_out"] == {"proposed_already": 1}
    host.merge(request["head"])
    assert list(generated(remote_items(rig.org, "main"))) == ["k-queue"]
    assert enrich(rig.clone, "--remove", **settings)[0]["status"] == "proposed"
    assert generated(remote_items(rig.org, request["head"])) == {}
    assert not host.pushes_to_main.exists()

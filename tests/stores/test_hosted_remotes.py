"""Promotion through real transports and credentials. Whatever is wrong with those, nothing asks for them."""

import shutil

import pytest

from cambium import CambiumError
from tests.stores.remote_servers import PASSWORD, READER, WRITER, http_server, ssh_server
from tests.stores.rig import key_pair, note, script, tip
from tests.support.world import git, ids, local_items, remote_items, write_local


@pytest.fixture
def dialog(rig, monkeypatch):
    """A program that would ask a person. It must never run."""
    opened = rig.programs / "dialog-opened"
    program = script(rig.programs / "dialog", f'touch "{opened}"; exit 1')
    for name, value in {"SSH_ASKPASS": program, "SSH_ASKPASS_REQUIRE": "force", "DISPLAY": ":99"}.items():
        monkeypatch.setenv(name, str(value))
    git(rig.clone, "config", "core.askPass", program)
    yield
    assert not opened.exists()


def assert_refused(rig, reason):
    before = tip(rig.remote)
    write_local(rig.clone, [note("k-held")])
    with rig.open() as cambium, pytest.raises(CambiumError, match=reason) as refusal:
        cambium.call("promote")
    assert (list(local_items(rig.clone)), tip(rig.remote)) == (["k-held"], before)
    assert PASSWORD not in str(refusal.value)


def assert_climbs_to_org(rig):
    rig.seed_team(note("k-theirs", "Rotate the logs weekly."))
    write_local(rig.clone, [note("k-1")])
    with rig.open_with_org() as cambium:
        assert cambium.call("promote")["warnings"] == []
        assert cambium.call("promote", item_id="k-1", to_scope="org")["warnings"] == []
        assert sorted(ids(cambium.call("stale_report")["entries"])) == ["k-1", "k-theirs"]
    assert (list(remote_items(rig.remote)), list(remote_items(rig.org, "main"))) == (["k-theirs"], ["k-1"])


def test_over_smart_http(rig, dialog, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    port = rig.world.cleanup.enter_context(http_server(rig.remote.parent))
    git(rig.clone, "remote", "set-url", "origin", f"http://127.0.0.1:{port}/billing.git")
    assert_refused(rig, "could not read Username.*prompts disabled")

    def sign_in(user, password):
        helper = script(rig.programs / "helper", f'case "$1" in Username*) echo {user};; *) echo {password};; esac')
        monkeypatch.setenv("GIT_ASKPASS", str(helper))

    sign_in(WRITER, "wrong")
    assert_refused(rig, "Authentication failed")
    sign_in(READER, PASSWORD)
    assert_refused(rig, "403.*push rights")

    sign_in(WRITER, PASSWORD)
    # The org clone has a credential helper, which git asks first.
    git(rig.org_clone, "remote", "set-url", "origin", f"http://127.0.0.1:{port}/org.git")
    store = f"!f() {{ echo username={WRITER}; echo password={PASSWORD}; }}; f"
    git(rig.org_clone, "config", "credential.helper", store)
    assert_climbs_to_org(rig)


@pytest.mark.skipif(not shutil.which("ssh"), reason="needs an ssh client")
def test_over_ssh(rig, dialog, monkeypatch):
    folder = rig.world.folder
    host, user, locked = key_pair(folder / "host"), key_pair(folder / "user"), key_pair(folder / "locked", "a phrase")
    (folder / "authorized").write_bytes(user.read_bytes() + locked.read_bytes())
    port = rig.world.cleanup.enter_context(ssh_server(folder / "host", folder / "authorized"))
    for clone, remote in ((rig.clone, rig.remote), (rig.org_clone, rig.org)):
        git(clone, "remote", "set-url", "origin", f"ssh://git@127.0.0.1:{port}{remote}")

    def connect_with(key):
        options = f"-o IdentitiesOnly=yes -o IdentityAgent=none -o UserKnownHostsFile={folder}/known_hosts"
        monkeypatch.setenv("GIT_SSH_COMMAND", f"ssh -F /dev/null {options} -i {folder / key}")

    connect_with("user")
    assert_refused(rig, "Host key verification failed")
    (folder / "known_hosts").write_bytes(f"[127.0.0.1]:{port} ".encode() + host.read_bytes())
    connect_with("locked")
    assert_refused(rig, "Permission denied")
    connect_with("user")
    assert_climbs_to_org(rig)

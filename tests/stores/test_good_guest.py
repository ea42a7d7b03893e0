"""What our commits cost the user's repository, and whose rules they follow."""

import shutil
from random import Random

import pytest

from cambium import CambiumError
from cambium.base.git_command import Git
from tests.doctor.support import doctor, trouble
from tests.stores.rig import key_pair, note, script, tip
from tests.support.world import git, local_items, write_local

CHANGES = 12


def bytes_in(clone):
    return sum(path.stat().st_size for path in (clone / ".git" / "objects").rglob("*") if path.is_file())


def test_a_change_to_500_items_costs_under_20_kb_in_the_writers_clone_and_in_a_readers(rig):
    rig.seed_team(*(note(f"k-{number:03}", Random(number).randbytes(200).hex()) for number in range(500)))
    clones = rig.clone, rig.world.clone(rig.remote, "reader/billing")
    before = list(map(bytes_in, clones))
    writer, reader = rig.open(), rig.world.open(clones[1], CAMBIUM_SYNC_SECONDS=0)
    for number in range(CHANGES):
        writer.call("verify_entry", item_id=f"k-{number:03}")
        if number % 4 == 3:
            assert reader.call("get_item", item_id=f"k-{number:03}")["item"]["last_verified"]
    for clone, size in zip(clones, before, strict=True):
        assert (bytes_in(clone) - size) / CHANGES < 20_000 < size / 5

    # The user's own ref keeps its history when ours moves away from it.
    git(rig.clone, "branch", "mine", tip(rig.remote))
    git(rig.remote, "branch", "-f", "cambium", git(rig.remote, "commit-tree", "cambium^{tree}", "-m", "Squash"))
    for number in range(2):
        writer.call("endorse", item_id=f"k-{number:03}")
    git(rig.clone, "fsck", "--connectivity-only")
    assert len(list(rig.clone.glob(".git/objects/pack/*.pack"))) == 2  # the clone's own, and ours


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="signs with an ssh key")
def test_commits_skip_ci_and_are_signed_if_the_user_signs(rig):
    folder = rig.world.folder
    (folder / "signers").write_bytes(b"tester@example.com " + key_pair(folder / "key").read_bytes())
    key_pair(folder / "locked", "a phrase")
    for name, value in {"commit.gpgSign": "yes", "gpg.format": "ssh", "user.signingKey": folder / "locked"}.items():
        git(rig.clone, "config", name, value)
    write_local(rig.clone, [note("k-1")])
    cambium = rig.open()
    with pytest.raises(CambiumError, match=r"commit\.gpgSign is on.*unlock the key"):
        cambium.call("promote")
    assert (tip(rig.remote), list(local_items(rig.clone))) == ("", ["k-1"])

    git(rig.clone, "config", "user.signingKey", folder / "key")
    cambium.call("promote")
    log = git(rig.remote, "-c", f"gpg.ssh.allowedSignersFile={folder}/signers", "log", "--format=%G? %B", "cambium")
    assert log.startswith("G Promote k-1") and "[skip ci]" in log


def test_no_git_setting_of_the_users_changes_what_a_write_means(rig, monkeypatch):
    settings = {"user.name": "Zoë Müller", "i18n.commitEncoding": "ISO-8859-1", "i18n.logOutputEncoding": "UTF-16"}
    settings |= {"grep.patternType": "fixed", "remote.origin.mirror": "true", "push.pushOption": "merge_request.create"}
    for name, value in (settings | {"color.ui": "always"}).items():
        git(rig.clone, "config", name, value)
    monkeypatch.setenv("GIT_LITERAL_PATHSPECS", "1")
    write_local(rig.clone, [note("k-1")])
    assert rig.call("promote")["status"] == "promoted"
    assert git(rig.remote, "log", "--format=%an", "cambium") == "Zoë Müller"
    query = "log", "--format=%an", "--grep=^Write-Id: ", tip(rig.remote), "--", ":(top)knowledge.json"
    assert Git(rig.clone, 30)(*query) == "Zoë Müller"


def test_a_write_starts_few_git_processes(rig):
    rig.seed_team(note("k-1"))
    cambium, calls = rig.open(CAMBIUM_SYNC_SECONDS=3600), rig.programs / "calls"
    cambium.call("promote")  # waits for a fetch
    cambium.call("verify_entry", item_id="k-1")
    rig.intercept("*", f'echo "$1" >> "{calls}"')
    cambium.call("endorse", item_id="k-1")
    assert len(calls.read_text("utf-8").split()) <= 10


def test_the_doctor_names_the_oldest_git(rig):
    [sound] = [finding for finding in doctor(rig.clone)["checks"] if finding["check"] == "git"]
    assert (sound["state"], "2.31" in sound["detail"]) == ("ok", True)
    script(rig.programs / "git", 'echo "git version 2.9.5.windows.1"')
    assert "broken: This is git 2.9.5.windows.1, and Cambium needs 2.31" in trouble(doctor(rig.clone))["git"]

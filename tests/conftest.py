import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from cambium.config.settings import NAMES, settings_from
from cambium_index.tuning import preparation
from cambium_models import profiles
from cambium_models.running.encoder import is_prepared
from tests.support.world import World

pytest_plugins = ["tests.support.learning", "tests.support.scopes", "tests.support.shelf"]

hypothesis_settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow],
)
hypothesis_settings.load_profile("seeded")

# Tests get a home of their own, but share the user's downloaded and compiled models.
MODEL_CACHE = settings_from(os.environ).cache
HUB_CACHE = os.environ.get("HF_HOME") or str(
    Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "huggingface"
)


def pytest_collection_modifyitems(items):
    """Tests that may need the model go last, so that the others run while a fresh machine compiles it."""
    items.sort(key=lambda item: not {"prepared_model", "either"}.isdisjoint(item.fixturenames))


@pytest.fixture
def world(tmp_path, monkeypatch):
    home = tmp_path / "home"
    home.mkdir()
    (home / ".gitconfig").write_text("[user]\n\tname = tester\n\temail = tester@example.com\n", encoding="utf-8")
    for name in [
        *NAMES,
        "CAMBIUM_HTTP_TOKENS",
        "XDG_CONFIG_HOME",
        *(name for name in os.environ if name.startswith("GIT_")),
    ]:
        monkeypatch.delenv(name, raising=False)
    for name, value in {
        "HOME": home,
        "HF_HOME": HUB_CACHE,
        "GIT_CONFIG_NOSYSTEM": 1,
        "CAMBIUM_CACHE_DIR": MODEL_CACHE,
        "CAMBIUM_AGENT_ID": "agent-a",
        "CAMBIUM_MODEL": "none",
    }.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)
    world = World(tmp_path)
    with world.cleanup:
        yield world


@pytest.fixture(scope="session")
def prepared_model():
    """The default profile, downloaded and compiled if this machine has not done so yet."""
    profile = profiles.resolve("default")
    if not is_prepared(profile, MODEL_CACHE):
        # Not in this process, where the exporter's warnings are errors and would pass for a failed compilation.
        done = subprocess.run([sys.executable, "-m", preparation.__name__, profile.name, MODEL_CACHE])
        assert done.returncode == 0, (profile.folder_in(MODEL_CACHE) / preparation.FAILURE_FILE).read_text("utf-8")
    return profile


@pytest.fixture
def hybrid(prepared_model, world, monkeypatch):
    """The world, with the real default model."""
    monkeypatch.setenv("CAMBIUM_MODEL", "default")
    return world


@pytest.fixture
def remote(world):
    return world.remote()


@pytest.fixture
def clone(world, remote):
    return world.clone(remote)


@pytest.fixture
def project(world):
    """A repository with no remote, which is quicker."""
    return world.project()


@pytest.fixture
def cambium(world, clone):
    return world.open(clone)

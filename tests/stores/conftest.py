import os

import pytest

from tests.stores.rig import Rig


@pytest.fixture(scope="session")
def templates(tmp_path_factory):
    return tmp_path_factory.mktemp("templates")


@pytest.fixture
def rig(world, templates, monkeypatch):
    programs = world.folder / "bin"
    programs.mkdir()
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    return Rig(world, programs, templates)

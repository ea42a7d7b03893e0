import pytest

from tests.enrich.support import AsksServer, three_notes
from tests.releases.support import released
from tests.stores.conftest import rig, templates
from tests.support.world import write_local

__all__ = ["released", "rig", "templates"]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("CAMBIUM_ENRICH_API_KEY", raising=False)
    with AsksServer() as server:
        yield server


@pytest.fixture
def stocked(project):
    write_local(project, three_notes())
    return project

import pytest

from tests.importers.support import Board
from tests.releases.support import released

__all__ = ["released"]


@pytest.fixture
def board(world, remote):
    return Board(world, remote)


@pytest.fixture
def load(world, project):
    """Writes a file in the project and imports it."""
    cambium = world.open(project)

    def load(source, name, data=None, **options):
        if data is not None:
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return cambium.call("import_memory", source=source, path=str(project / name), **options)

    return load

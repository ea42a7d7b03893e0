import pytest


@pytest.fixture
def cambium(world, project):
    return world.open(project)

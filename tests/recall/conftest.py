import pytest


@pytest.fixture
def clone(world):
    return world.project()

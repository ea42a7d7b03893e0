import pytest


@pytest.fixture
def remote(world):
    return world.remote()


@pytest.fixture
def clone(world, remote):
    return world.clone(remote)

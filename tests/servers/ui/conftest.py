from tests.stores.conftest import rig, templates

__all__ = ["rig", "templates"]

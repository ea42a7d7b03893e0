from tests.releases.support import released

__all__ = ["released"]

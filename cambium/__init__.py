"""Knowledge recall for coding agents and KB bots."""

from cambium.api import Cambium
from cambium.base.errors import CambiumError
from cambium.version import __version__

__all__ = ["Cambium", "CambiumError", "__version__"]

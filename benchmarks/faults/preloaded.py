"""Imported once, by the process from which all others are forked. It opens no clone, model or thread."""

import gc
import os
from importlib import import_module
from pkgutil import walk_packages

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the product does, before numpy loads

_UNUSED = ("cambium.__main__", "cambium.servers.http.", "cambium.servers.ui.", "cambium_index.tuning.")
_LATE = ("anyio._backends._asyncio", "detect_secrets.core.plugins.initialize", "git", "onnxruntime", "tokenizers")

for _package in ("cambium", "cambium_index"):
    for _module in walk_packages(import_module(_package).__path__, f"{_package}."):
        if not _module.name.startswith(_UNUSED):
            import_module(_module.name)
for _name in _LATE:
    import_module(_name)

gc.freeze()  # or each child's first collection would copy every page

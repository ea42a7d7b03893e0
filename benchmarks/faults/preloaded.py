"""Imported once, by the process from which all others are forked. It opens no clone, model or thread."""

import gc
import os
from importlib import import_module

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the product does, before numpy loads

for _name in (
    "cambium.mcp_stdio",
    "cambium.tools",
    "cambium.runtime.search",
    "cambium.recall.similar",
    "cambium.sources.substrates",
    "cambium.cli.app",
    "cambium.doctor",
    "cambium_models.running.encoder",
    "anyio._backends._asyncio",
    "detect_secrets.core.plugins.initialize",
    "git",
    "onnxruntime",
    "tokenizers",
):
    import_module(_name)

gc.freeze()  # or each child's first collection would copy every page

"""The record of a prepared model. It is written last, so a folder that has one is complete."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from cambium_system import files

FILE_NAME = "manifest.json"
PROBE = "The deploy fails whenever the cache is cold."

Runtime = Literal["onnx", "sentence-transformers"]


class Manifest(BaseModel):
    runtime: Runtime
    precision: str
    agreement: float  # the mean cosine with the model's float32 vectors, both centred
    not_compiled_because: str = ""
    source: str  # the folder that sentence-transformers loads
    file_sizes: dict[str, int] = {}
    query_prompt: str = ""
    passage_prompt: str = ""
    query_centre: list[float]  # the mean vector of the example asks
    passage_centre: list[float]  # and of the example notes
    probe: list[float]  # the vector of PROBE, by which a damaged graph is noticed


def read(folder: Path) -> Manifest | None:
    """None unless the model is prepared and its files are whole."""
    try:
        manifest = Manifest.model_validate_json((folder / FILE_NAME).read_bytes())
        whole = all((folder / name).stat().st_size == size for name, size in manifest.file_sizes.items())
    except (OSError, ValidationError):
        return None
    return manifest if whole and (manifest.runtime == "onnx" or Path(manifest.source).is_dir()) else None


def write(folder: Path, manifest: Manifest) -> None:
    files.replace(folder / FILE_NAME, manifest.model_dump_json().encode())

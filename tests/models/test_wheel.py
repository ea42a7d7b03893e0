"""The default install: the wheel, with only the packages that it asks for, outside the checkout."""

import ast
import json
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.conftest import MODEL_CACHE
from tests.models.test_models import NOTES
from tests.support.world import ids, write_local

ROOT = Path(__file__).resolve().parents[2]
NEED_THE_EXTRA = {"cambium_models/compiling/exported.py", "cambium_models/running/reference.py"}


def required(distribution, extras=("",), found=None):
    """Everything that installing it brings, by name."""
    found = {} if found is None else found
    for wanted in map(Requirement, distribution.requires or ()):
        name = canonicalize_name(wanted.name)
        applies = wanted.marker is None or any(wanted.marker.evaluate({"extra": extra}) for extra in extras)
        if applies and (name not in found or wanted.extras):
            found[name] = metadata.distribution(name)
            required(found[name], ("", *wanted.extras), found)
    return found


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    """A site-packages of the unpacked wheel and links to its dependencies, and those dependencies."""
    site = tmp_path_factory.mktemp("site")
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    dependencies = required(metadata.Distribution.at(next(site.glob("*.dist-info"))))
    for distribution in dependencies.values():
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(distribution.locate_file(name))
    return site, dependencies


def test_it_is_small_and_has_no_torch(install):
    _, dependencies = install
    assert not [name for name in dependencies if name.startswith(("torch", "nvidia", "cuda", "sentence-transformers"))]
    assert sum(file.size or 0 for found in dependencies.values() for file in found.files) < 450e6


def test_it_brings_everything_that_the_code_imports_at_any_time(install):
    site, _ = install
    present = {path.name.partition(".")[0] for path in site.iterdir()} | sys.stdlib_module_names
    lacking = set()
    for path in site.glob("cambium*/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                if {name.partition(".")[0] for name in names} - present:
                    lacking.add(path.relative_to(site).as_posix())
    assert lacking == NEED_THE_EXTRA


def test_it_recalls_by_meaning_from_a_copied_cache_with_no_hub(install, prepared_model, world, tmp_path):
    site, _ = install
    for model in prepared_model.models:
        shutil.copytree(model.folder_in(MODEL_CACHE), model.folder_in(tmp_path / "cache"))
    clone = world.project()
    write_local(clone, NOTES)
    offline = {"HF_HUB_OFFLINE": 1, "HF_HOME": tmp_path / "no-hub", "CAMBIUM_CACHE_DIR": tmp_path / "cache"}
    done = subprocess.run(
        [sys.executable, "-S", "-P", "-m", "cambium", "recall", "when do we eat at midday", "--json"],
        cwd=clone,
        env=world.environment(CAMBIUM_MODEL="default", PYTHONPATH=site, **offline),
        capture_output=True,
    )
    assert done.returncode in (0, 3), done.stderr
    reply = json.loads(done.stdout)
    assert (reply["retrieval"], ids(reply["results"] or reply["weak_matches"])[0]) == ("hybrid", "other")

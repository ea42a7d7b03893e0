"""Small files that stand for much, read by a process whose memory and CPU are capped."""

import gzip
import json
import subprocess
import sys

import pytest

from tests.importers.support import write_files

SCRIPT = """
import json, resource, sys
from cambium import Cambium, CambiumError
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
with Cambium(".") as cambium:
    for source, path in json.loads(sys.argv[1]):
        try:
            reply = cambium.call("import_memory", source=source, path=path) if path else cambium.call("distill")
        except CambiumError as error:
            reply = {"warnings": [str(error)]}
        print(json.dumps([reply.get("imported", 0), " ".join(reply["warnings"])]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
def test_each_is_read_skipped_or_refused_within_a_gigabyte(world, project):
    aliases = "---\na: &a {}\nwhy: [{}]\n---\nBody {}."
    cases = {
        "big.md": (aliases.format("x" * 100_000, "*a," * 38_000, 1), 1, "over 64 KB"),
        "small.md": (aliases.format("x" * 30_000, "*a," * 10_000, 2), 1, "aliases"),
        "cell.csv": ("q,a\nshort,yes\nlong," + "é a " * 6_000_000 + "\n", 1, "limit for an item"),
        "brackets.csv": ("(" * 58_000 + "\nq,a\nwhy,so\n" + "(" * 58_000 + ",x\n", 2, ""),
    }
    write_files(project, {name: text for name, (text, _, _) in cases.items()})
    (project / ".context-keeper").mkdir()
    with gzip.open(project / ".context-keeper/memory.json.gz", "wb", compresslevel=1) as file:
        file.writelines([b'{"stores": {"decisions": [', *[b"{}," * 1_000_000] * 50, b"{}]}}"])
    calls = [*(["csv" if name.endswith("csv") else "markdown", name] for name in cases), ["", ""]]
    environment = world.environment(OPENBLAS_NUM_THREADS=1)
    command = [sys.executable, "-c", SCRIPT, json.dumps(calls)]
    done = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    expected = [*(case[1:] for case in cases.values()), (0, "over the limit of 1,000,000 objects")]
    for line, (count, cause) in zip(done.stdout.splitlines(), expected, strict=True):
        imported, warnings = json.loads(line)
        assert imported == count and cause in warnings

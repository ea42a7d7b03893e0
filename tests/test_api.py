import re
import subprocess
import sys
from pathlib import Path

import pytest

from cambium import Cambium, CambiumError
from tests.support.world import local_items


def test_settings_win_over_the_environment_and_take_python_values(world, project):
    with Cambium(project, {"CAMBIUM_AGENT_ID": "agent-b", "CAMBIUM_PROMOTE_RECALLS": 0}) as cambium:
        assert cambium.call("capture", content="note", asks=("a", "b"))["item"]["created_by"] == "agent-b"
        assert cambium.call("review_promotions")["threshold"] == 0


def test_a_failure_raises_and_a_refusal_is_a_reply(cambium):
    with pytest.raises(CambiumError, match=r"no tool named 'forget'.*recall, capture"):
        cambium.call("forget")
    item_id = cambium.call("capture", content="note")["item"]["id"]
    assert cambium.call("promote", item_id=item_id)["status"] == "not_eligible"


def test_changing_a_reply_changes_nothing_that_is_stored(cambium):
    item = cambium.call("capture", content="note", tags="a")["item"]
    item["tags"].append("b")
    cambium.call("recall", query=item["id"])["results"][0]["tags"].append("c")
    assert cambium.call("endorse", item_id=item["id"])["item"]["tags"] == ["a"]


def test_importing_the_package_loads_no_heavy_library():
    program = "import sys, cambium; print(*{'pydantic', 'numpy', 'git', 'mcp'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program]) == b"\n"


def test_the_example_in_the_docs_runs(project, monkeypatch, capsys):
    page = (Path(__file__).parents[1] / "docs" / "configuration.md").read_text(encoding="utf-8")
    monkeypatch.chdir(project)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    [item] = local_items(project).values()
    assert item["content"] in capsys.readouterr().out

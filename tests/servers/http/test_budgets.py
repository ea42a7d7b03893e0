"""Every byte of the tool list takes room in an agent's context."""

import json

from cambium.tools import TOOLS


def size(value):
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())


def test_all_descriptions_and_input_schemas_take_under_15_kb(world):
    tools = world.serve(world.project()).tools()
    assert {tool.name for tool in tools} == TOOLS.keys()
    assert sum(size(tool.description) + size(tool.input_schema) for tool in tools) < 15_000

"""Runs inside one version of Cambium, and answers a line of JSON with a line of JSON. It uses only public names."""

import inspect
import io
import json
import os
import sys
from contextlib import redirect_stdout
from pkgutil import resolve_name

import cambium

opened = {}


def call(tool, arguments, settings):
    key = json.dumps(settings, sort_keys=True)
    if key not in opened:
        opened[key] = cambium.Cambium(None, settings)
    try:
        return opened[key].call(tool, **arguments)
    except cambium.CambiumError as error:
        return {"error": str(error)}


def close():
    while opened:
        opened.popitem()[1].close()


def printed(entry_point, arguments):
    """What a script prints. It runs in this process, since starting one for each `--help` would take half a minute."""
    sys.argv = ["cambium", *arguments]
    with redirect_stdout(io.StringIO()) as output:
        try:
            code = resolve_name(entry_point)()
        except SystemExit as stop:
            code = stop.code
    return {"code": code or 0, "output": output.getvalue()}


def parameters(function):
    found = {}
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        found[parameter.name] = facts = {"required": parameter.default is parameter.empty and not variadic}
        facts["kind"] = parameter.kind.name.lower()
        if parameter.default is not parameter.empty:
            facts["default"] = repr(parameter.default)
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            facts["position"] = position
    return {"arguments": found}


def api():
    found = {}
    for name in cambium.__all__:
        value = getattr(cambium, name)
        found[name] = {"type": type(value).__name__}
        if inspect.isclass(value):
            found[name]["bases"] = [base.__name__ for base in value.__mro__ if base.__module__ == "builtins"]
            found[name]["methods"] = {
                method: parameters(function)
                for method, function in inspect.getmembers(value, inspect.isfunction)
                if not method.startswith("_") or method in ("__init__", "__enter__", "__exit__")
            }
    return found


def main():
    replies, sys.stdout = sys.stdout, sys.stderr
    operations = {"call": call, "close": close, "printed": printed, "api": api, "file": lambda: cambium.__file__}
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(operations[name](*arguments)), file=replies, flush=True)
    close()
    os._exit(0)  # tearing down the interpreter would only cost time


if __name__ == "__main__":
    main()

"""This is the `cambium` command. Hooks and recalls that a server answers never load the tools, so keep it light."""

import io
import sys

from cambium.base import process


def main() -> None:
    process.tune()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # in an ASCII locale, escape rather than crash
    if sys.argv[1:2] in (["recall"], ["hook"]):
        from cambium.cli.shortcuts import exit_if_done

        exit_if_done(sys.argv[1], sys.argv[2:])
    from cambium.cli.commands import app

    app(prog_name="cambium")

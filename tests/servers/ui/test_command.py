import os
import signal
import socket
import subprocess

from tests.servers.ui.support import Visitor
from tests.support.world import BIN


def test_the_command_opens_the_browser_acts_as_gits_user_and_stops_quietly(world):
    opened = world.folder / "opened"
    os.mkfifo(opened)
    browser = world.folder / "browser"
    browser.write_text(f'#!/bin/sh\nprintf %s "$1" > "{opened}"\n', encoding="utf-8")
    browser.chmod(0o755)
    environment = world.environment(BROWSER=browser, CAMBIUM_AGENT_ID="")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}

    with subprocess.Popen([BIN / "cambium", "ui"], cwd=world.project(), env=environment, **pipes) as process:
        try:
            link = process.stdout.readline().split()[-1]
            assert link.startswith("http://127.0.0.1:")
            assert opened.read_text(encoding="utf-8") == link
            assert "acting as tester" in Visitor(world, link).get().text
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=60)
        finally:
            process.kill()

    assert (process.returncode, errors) == (0, "")


def test_a_port_in_use_is_an_error_with_a_remedy(world):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = world.cli(world.project(), "ui", "--no-browser", "--port", taken.getsockname()[1])

    assert (done.returncode, done.stdout) == (1, "")
    assert "Give another with --port" in done.stderr


def test_outside_a_clone_it_says_what_is_missing(world):
    done = world.cli(world.folder, "ui", "--no-browser")

    assert (done.returncode, done.stdout) == (1, "")
    assert "CAMBIUM_REPO" in done.stderr

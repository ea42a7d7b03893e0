import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.world import BIN

GUIDE = Path(__file__).parents[2] / "docs" / "org.md"
STEP = "--- next step ---"
ANSWER = "A refund reaches the card within five working days."
# It stands in for a model: it knows one question, and finds the passage that has its answer.
JUDGE = f"""
import json, re, sys
prompt = sys.stdin.read()
passages = re.findall(r'<passage number="(\\d+)".*?>(.*?)</passage>', prompt, re.S)
right = [int(number) for number, text in passages if {ANSWER!r} in text and "money back" in prompt]
verdicts = [dict(passage=number, quote={ANSWER!r}, probability=0.95) for number in right]
print(json.dumps(dict(verdicts=verdicts)) if passages else "See the docs.")
"""


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("openssl")), reason="the guide uses curl and openssl")
def test_the_guide_goes_from_nothing_to_a_cited_answer_and_a_gate(hybrid, monkeypatch):
    clone, judge, serve, gate = re.findall(r"^```sh\n(.*?)^```$", GUIDE.read_text(encoding="utf-8"), re.M | re.S)
    assert "CAMBIUM_JUDGE_URL" in judge
    judge = f"export CAMBIUM_JUDGE_COMMAND={shlex.quote(shlex.join([sys.executable, '-c', JUDGE]))}\n"
    with socket.create_server(("127.0.0.1", 0)) as free:
        serve = serve.replace("8765", str(free.getsockname()[1]))
    (Path.home() / ".gitconfig").unlink()
    monkeypatch.delenv("CAMBIUM_AGENT_ID")
    monkeypatch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("no_proxy", "localhost")

    script = f"echo '{STEP}'\n".join([clone + judge, serve, gate])
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(["sh", "-ec", script], start_new_session=True, **pipes) as shell:
        try:
            printed, errors = shell.communicate(timeout=300)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0, printed + errors

    served = printed.split(STEP)[1]
    reply = json.loads(served[served.rindex('{"query"') :])
    [result] = reply["results"]
    assert reply["judged"] and (result["project"], result["quote"]) == ("billing", ANSWER)
    assert (result["source"]["path"], result["source"]["line"]) == ("README.md", 1) and result["source"]["commit"]

"""Enough of `gh pr` for the tests. It keeps its pull requests in the JSON file that is named first."""

import json
import sys
from pathlib import Path

state, _, action, *words = sys.argv[1:]
requests = json.loads(Path(state).read_bytes())
options = dict(zip(words[::2], words[1::2], strict=False))
same_branch = [request for request in reversed(requests) if request["head"] == options.get("--head")]

if action == "list":
    print(json.dumps([{key: request[key] for key in ("url", "state", "headRefOid")} for request in same_branch]))
    sys.exit()
if action == "edit":
    next(request for request in requests if request["url"] == words[-1])["body"] = sys.stdin.buffer.read().decode()
elif same_branch and same_branch[0]["state"] == "OPEN":
    sys.exit(f"a pull request for branch already exists:\n{same_branch[0]['url']}")
else:
    url = f"https://git.example/acme/org/pull/{len(requests) + 1}"
    given = {name.lstrip("-"): value for name, value in options.items()}
    requests.append({**given, "url": url, "state": "OPEN", "headRefOid": "", "body": sys.stdin.buffer.read().decode()})
    print(url)
Path(state).write_text(json.dumps(requests), encoding="utf-8")

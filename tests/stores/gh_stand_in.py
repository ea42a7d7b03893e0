"""Enough of `gh pr` for the tests. It keeps its pull requests in the JSON file that is named first.

It takes only flags that the help of gh 2.23 lists, and has its defaults: open pull requests, and 30 of them.
"""

import json
import sys

FLAGS = {
    "list": {"--repo", "--head", "--state", "--limit", "--json"},
    "create": {"--repo", "--head", "--base", "--title", "--body-file"},
    "edit": {"--repo", "--body-file"},
}

state, _, action, *words = sys.argv[1:]
with open(state, "rb") as file:  # noqa: PTH123  (importing pathlib would double the cost of a call)
    requests = json.load(file)
options = dict(zip(words[::2], words[1::2], strict=False))
if unknown := options.keys() - FLAGS[action]:
    sys.exit(f"unknown flag: {unknown}")
same_branch = [request for request in reversed(requests) if request["head"] == options.get("--head")]
own = [request for request in same_branch if not request["isCrossRepository"]]

if action == "list":
    wanted = options.get("--state", "open").upper()
    listed = [request for request in same_branch if wanted in ("ALL", request["state"])]
    fields, limit = options["--json"].split(","), int(options.get("--limit", 30))
    print(json.dumps([{key: request[key] for key in fields} for request in listed[:limit]]))
    sys.exit()
if action == "edit":
    next(request for request in requests if request["url"] == words[-1])["body"] = sys.stdin.buffer.read().decode()
elif own and own[0]["state"] == "OPEN":
    sys.exit(f"a pull request for branch already exists:\n{own[0]['url']}")
else:
    url = f"https://git.example/acme/org/pull/{len(requests) + 1}"
    given = {name.lstrip("-"): value for name, value in options.items()} | {"body": sys.stdin.buffer.read().decode()}
    requests.append({**given, "url": url, "state": "OPEN", "headRefOid": "", "isCrossRepository": False})
    print(url)
with open(state, "w", encoding="utf-8") as file:  # noqa: PTH123
    json.dump(requests, file)

"""Repositories with docs and a history."""

from tests.support.world import git

TOML = '[sources]\ndocs = ["*.md", "*.rst", "*.mdx"]\nexclude = ["CHANGELOG.md"]\nhistory = true\n'
DEPLOY = """# Deploying

## Rollback

Run `shipit undo` within ten minutes, while the previous containers are still warm.

## Freeze

Nothing is released between Friday noon and Monday morning, unless an incident needs it.
"""


def write(repo, files):
    """Text or bytes by path; None deletes."""
    for name, content in files.items():
        path = repo / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def commit(repo, files, message="Edit", *options):
    write(repo, files)
    git(repo, "add", "--all")
    git(repo, "commit", "--quiet", "--allow-empty", "--message", message, *options)
    return git(repo, "rev-parse", "HEAD")


def hits(cambium, query, **arguments):
    """Results, then leads, each as get_item has it: in keyword mode a tiny store is seldom confident."""
    reply = cambium.call("recall", query=query, **arguments)
    return [cambium.call("get_item", item_id=hit["id"])["item"] for hit in reply["results"] + reply["weak_matches"]]


def best(cambium, query, **arguments):
    return hits(cambium, query, **arguments)[0]


def result(cambium, item_id):
    """The item as a result of recall."""
    return cambium.call("recall", query=item_id)["results"][0]

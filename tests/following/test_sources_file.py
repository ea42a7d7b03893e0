import pytest

from cambium import CambiumError
from cambium.following.forges import forge_of
from cambium.following.proposing import text_for
from cambium.following.sources import Sources
from cambium.following.sources_file import parse
from tests.following.repos import TOML, commit, hits, write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_it_reads_the_same_however_it_was_saved(encoding, line_end):
    text = '[sources]\ndocs = "./café/*.md"\nhistory = true'.replace("\n", line_end)
    assert parse(text.encode(encoding)) == Sources(("/café/*.md",), (), True)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[sources]\n\ndocs = [*.md]", "line 3"),
        ("[sources]\ndocs = [“*.md”]", "line 2.*curly quotes"),
        ("[sources]\nhistory =\xa0true", "line 2.*no-break"),
        ("[sources]\ndoc = []", "sources.doc is not a known key. Did you mean docs"),
        ("[source]", "Did you mean sources"),
        ('[sources]\ncommand = "make docs"', "sources.command is not a known key"),
        ("docs = []", r"docs must come under .*\[sources\]"),
        ("[[sources]]", "one table"),
        ('[sources]\nhistory = "yes"', "sources.history must be true or false"),
        ("[sources]\nexclude = [1]", "sources.exclude must be a list"),
        ('[sources]\ndocs = ["../other/*.md"]', "sources.docs leaves the repository"),
        ("[sources]\ndocs = ['docs\\*.md']", "backslash"),
        ('[sources]\ndocs = ["docs\\new.md"]', "backslash"),
        ('[sources]\ndocs = ["*.{md,rst}"]', "braces"),
        ('[sources]\ndocs = ["[z-a]"]', r"'\[z-a\]' in sources.docs"),
    ],
)
def test_a_mistake_is_named_by_key_or_line(text, named):
    with pytest.raises(CambiumError, match=named):
        parse(text.encode())


def test_patterns_follow_gits_habits():
    sources = Sources(("/*.md", "docs/**/*.rst", "*.txt", "guide", "!guide/old.md"), ("drafts/", "N*.md", "!NEWS.md"))
    followed = ["a.md", "docs/a.rst", "docs/b/c.rst", "x/y.txt", "x/guide/a.md", "NEWS.md"]
    others = ["x/a.md", "a.rst", "docs/drafts/a.rst", "guide/a.png", "guide/old.md", "NOTES.md"]
    assert [path for path in followed + others if sources.follows(path)] == followed


def test_a_broken_file_is_a_warning_and_the_committed_one_stays_in_force(world, repo):
    cambium = world.open(repo)
    cambium.call("capture", content="The queue drains at midnight.")
    write(repo, {"cambium.toml": TOML.replace("history", "histroy")})
    assert any("sources.histroy" in line for line in cambium.call("recall", query="shipit")["warnings"])
    assert hits(cambium, "shipit")
    commit(repo, {})
    assert any("No docs or history" in line for line in cambium.call("recall", query="shipit")["warnings"])
    assert hits(cambium, "queue") and not hits(cambium, "shipit")


def test_the_proposal_takes_in_the_projects_own_pages():
    own = ["README.md", "docs/history.md", "docs/a.rst", "web/x.mdx", "pkg/README.md", "docs/data/a.md"]
    others = ["CHANGELOG.md", "HISTORY.rst", "vendor/x/README.md", "tests/samples/a.md", "a[1]/LICENSE.md", "main.py"]
    others += [".github/ISSUE_TEMPLATE/bug.md", *(f"pkg{number}/CHANGELOG.md" for number in range(4))]
    sources = parse(text_for(own + others).encode())
    assert [path for path in own + others if sources.follows(path)] == own
    assert sources.history and len(sources.exclude) == 6


@pytest.mark.parametrize(
    ("remote", "link"),
    [
        ("git@github.com:acme/app.git", "https://github.com/acme/app/blob/C/a.md?plain=1#L7"),
        ("git@github.com-work:acme/app", "https://github.com/acme/app/blob/C/a.md?plain=1#L7"),
        ("ssh://git@ssh.github.com:443/acme/app.git", "https://github.com/acme/app/blob/C/a.md?plain=1#L7"),
        ("https://x:p@ss@gitlab.acme.io:8443/a/b/c.git/", "https://gitlab.acme.io:8443/a/b/c/-/blob/C/a.md?plain=1#L7"),
        ("https://me@bitbucket.org/acme/app.git", "https://bitbucket.org/acme/app/src/C/a.md#lines-7"),
        ("git@codeberg.org:acme/app.git", "https://codeberg.org/acme/app/src/commit/C/a.md?display=source#L7"),
        ("git@git.acme.io:acme/app.git", None),
        ("file:///srv/github.com/app.git", None),
        ("/srv/app.git", None),
        ("", None),
    ],
)
def test_links(remote, link):
    forge = forge_of(remote)
    assert (forge and forge.link("C", "a.md", 7)) == link

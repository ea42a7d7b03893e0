import pytest

from cambium import CambiumError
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

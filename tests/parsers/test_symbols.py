import subprocess
import sys

import pytest

from cambium.parsers.symbols import read_code

PYTHON = '''\
"""Refunds for the shop.

:copyright: 2020 Acme
"""
raise SystemExit("never run")

#: How long a refund may wait.
DAYS = 14


class Refund(Base):
    """One refund."""

    tries: int = 3
    """How often it is sent."""

    def __init__(self, amount, fee=2): ...

    @retry
    async def send(self, *, wait: Annotated[int, Doc("In seconds.")] = 5) -> bool:
        """\\
        Send it.

            indented
        """

        def inner():
            """Left to grep."""
'''
GO = """\
// Copyright 2020 Acme. All rights reserved.

// Package shop sells things.
package shop

// Config holds settings.
type Config struct {
	Port int // a remark
	Host string
	// Timeout is in seconds.
	Timeout int
}

// not touching

func bare() {}

// Send sends it.
//
//go:noinline
func (c *Config) Send(n int) error {
	// Left to grep.
	var x = 1
}

const (
	// Days is the limit.
	Days = 14
)
"""
RUST = """\
// Copyright 2020 Acme
//! Sells things.

/// Holds settings.
#[derive(Debug)]
pub struct Config<T> {
    /// In seconds.
    pub timeout: T,
}

impl<T> Config<T> {
    // Not documentation.
    fn bare() {}

    /// Sends it.
    /// Twice.
    pub fn send(&self) -> bool { true }
}

#[cfg(test)]
mod tests {
    /// A test.
    fn check() {}
}
"""
JAVA = """\
/**
 * Copyright 2020 Acme
 */
package shop;

/** Holds settings. */
public class Config {
  /** In seconds. */
  static final int TIMEOUT = 30;

  /**
   * Sends it.
   * @param n how many
   */
  @Override
  public boolean send(int n) { return true; }
}
"""
SCRIPT = """\
/** @license MIT */
function licensed() {}

/** Sends it. */
export const send = async (n = 3) => {
  /** Left to grep. */
  const x = 1;
};

/** @typedef {{a: number}} Options The options. */

/** Holds settings. */
export default class Config {
  /** Opens it. */
  open(path) {}
}

(function () {
  /** Wrapped. */
  function old() {}
})();
"""
TYPES = """\
export interface Options {
  /** In seconds. */
  timeout?: number;
}

/** Sends it. */
export function send<T>(item: T): Promise<void> {}

enum Mode {
  /** Quick. */
  Fast,
}
"""
SCRIPT_SYMBOLS = [
    (5, "send\n\nexport const send = async (n = 3) =>\n\nSends it."),
    (10, "Options\n\n@typedef {{a: number}} Options The options."),
    (13, "Config\n\nexport default class Config\n\nHolds settings."),
    (15, "Config.open\n\nopen(path)\n\nOpens it."),
    (20, "old\n\nfunction old()\n\nWrapped."),
]


@pytest.mark.parametrize(
    ("path", "source", "expected"),
    [
        (
            "src/shop/refunds.py",
            PYTHON,
            [
                (1, "shop.refunds\n\nRefunds for the shop."),
                (8, "shop.refunds > DAYS\n\nDAYS = 14\n\nHow long a refund may wait."),
                (11, "shop.refunds > Refund\n\nclass Refund(Base): def __init__(self, amount, fee=2)\n\nOne refund."),
                (14, "shop.refunds > Refund.tries\n\ntries: int = 3\n\nHow often it is sent."),
                (
                    20,
                    "shop.refunds > Refund.send\n\nasync def send(self, *, wait: int=5) -> bool\n\n"
                    "Send it.\n\n    indented\n\nwait:\nIn seconds.",
                ),
            ],
        ),
        (
            "shop.go",
            GO,
            [
                (4, "shop.go\n\npackage shop\n\nPackage shop sells things."),
                (7, "Config\n\ntype Config struct\n\nConfig holds settings."),
                (11, "Config.Timeout\n\nTimeout int\n\nTimeout is in seconds."),
                (21, "Config.Send\n\nfunc (c *Config) Send(n int) error\n\nSend sends it."),
                (28, "Days\n\nDays = 14\n\nDays is the limit."),
            ],
        ),
        (
            "lib.rs",
            RUST,
            [
                (2, "lib.rs\n\nSells things."),
                (6, "Config\n\npub struct Config<T>\n\nHolds settings."),
                (8, "Config.timeout\n\npub timeout: T\n\nIn seconds."),
                (17, "Config.send\n\npub fn send(&self) -> bool\n\nSends it.\nTwice."),
            ],
        ),
        (
            "Config.java",
            JAVA,
            [
                (7, "Config\n\npublic class Config\n\nHolds settings."),
                (9, "Config.TIMEOUT\n\nstatic final int TIMEOUT = 30\n\nIn seconds."),
                (16, "Config.send\n\n@Override public boolean send(int n)\n\nSends it.\n@param n how many"),
            ],
        ),
        ("a.js", SCRIPT, SCRIPT_SYMBOLS),
        ("a.tsx", SCRIPT, SCRIPT_SYMBOLS),
        (
            "a.ts",
            TYPES,
            [
                (3, "Options.timeout\n\ntimeout?: number\n\nIn seconds."),
                (7, "send\n\nexport function send<T>(item: T): Promise<void>\n\nSends it."),
                (11, "Mode.Fast\n\nFast\n\nQuick."),
            ],
        ),
    ],
    ids=["python", "go", "rust", "java", "javascript", "tsx", "typescript"],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_each_documented_symbol_has_its_signature_and_its_line(path, source, expected, line_end):
    sections = read_code(path, source.replace("\n", line_end).encode()).sections
    assert [(section.line, section.content) for section in sections] == expected
    rows = source.split("\n")
    assert all(section.lines[-1].text in rows[section.lines[-1].number - 1] for section in sections)


@pytest.mark.parametrize(
    ("path", "top", "is_left_out"),
    [
        ("a.go", "// Code generated by stringer. DO NOT EDIT.\n\n", True),
        ("a.pb.go", "", True),
        ("a.go", "/*\n * Copyright Acme\n *\n * This file was automatically generated.\n */\n\n", True),
        ("a.go", "// This file handles ids that are\n// generated by the server.\n\n", False),
    ],
)
def test_a_generated_file_is_left_out(path, top, is_left_out):
    assert bool(read_code(path, (top + GO).encode()).sections) != is_left_out


def test_a_file_that_cannot_be_parsed_is_counted_and_the_other_languages_recover():
    page = read_code("a.py", b'"""Old."""\nprint "x"\n')
    assert (page.sections, page.skipped[0].line) == ([], 2)
    assert read_code("a.py", b"x = " + b"(\n" * 5_000).skipped
    assert read_code("a.ts", f"{TYPES}\nclass {{{{ {'[' * 5_000}".encode()).sections


def test_python_needs_no_tree_sitter():
    script = "import sys, cambium.parsers.symbols as s; s.read_code('a.py', b''); print('tree_sitter' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"

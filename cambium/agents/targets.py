"""The choices on the command line. They stand apart so that listing them imports nothing."""

from typing import Literal

Target = Literal["claude-code", "cursor", "codex", "git-hook"]
Event = Literal["session-start", "session-end", "post-commit"]

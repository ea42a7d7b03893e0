"""These are the choices on the command line. They stand apart so that listing them imports nothing."""

from typing import Literal

ClientName = Literal["claude-code", "cursor", "codex", "vscode", "gemini"]
Target = Literal[ClientName, "git-hook"]
Event = Literal["session-start", "session-end", "post-commit", "prompt", "tool", "stop", "compact"]
Kind = Literal["primer", "prompt", "failure", "file", "stop", "distill"]  # what can be switched off

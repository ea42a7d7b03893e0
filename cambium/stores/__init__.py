"""Where items live: one interface, a local file and a git branch."""

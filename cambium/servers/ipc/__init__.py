"""A stdio server also does jobs for the commands and hooks of its worktree, over a Unix socket, with its warm index.

A client describes itself, and the server says whether it would answer just as the client would. Only then does the
client send its job. So a server that wakes after the client gave up does nothing, and no recall counts twice.
"""

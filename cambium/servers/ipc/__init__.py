"""A stdio server lends its warm index to the commands and hooks of its worktree, over a Unix socket.

A borrower describes itself; the server says whether it would answer just as the borrower would; only then does the
borrower send its job. So a server that wakes after the borrower gave up does nothing, and no recall counts twice.
"""

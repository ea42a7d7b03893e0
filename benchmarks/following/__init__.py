"""Followed docs and history: how well they answer, and what they cost."""

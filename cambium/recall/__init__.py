"""Answers queries, and learns from them."""

"""Keeps documents in unchanging segments, which processes share."""

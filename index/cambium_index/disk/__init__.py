"""Reads files that may be deleted, cut short or overwritten at any moment."""

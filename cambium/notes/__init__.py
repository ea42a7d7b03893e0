"""This package defines items, and their rules as pure functions."""

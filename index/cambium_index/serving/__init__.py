"""Adds threads and loading."""

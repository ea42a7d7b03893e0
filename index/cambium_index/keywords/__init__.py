"""Matches words."""

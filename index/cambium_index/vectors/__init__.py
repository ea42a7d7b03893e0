"""Matches meaning."""

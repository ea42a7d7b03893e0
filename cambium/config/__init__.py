"""Finds the clone and its settings."""

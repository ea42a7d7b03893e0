"""Finds texts that are alike."""

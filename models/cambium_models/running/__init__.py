"""Encodes text."""

"""Ranks hits and judges them."""

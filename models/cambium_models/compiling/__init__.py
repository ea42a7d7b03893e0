"""Builds the graphs that `running` serves."""

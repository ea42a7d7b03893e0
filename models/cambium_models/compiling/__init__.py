"""This package builds the graphs that `running` serves."""

"""This package holds the stores, which are a local file and git branches behind one interface."""

"""Fits calibrations."""

"""Wires one clone together."""

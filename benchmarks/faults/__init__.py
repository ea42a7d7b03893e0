"""A seeded fault run: real servers under kills, outages, rewrites and damage, checked against a ledger."""

"""A seeded fault run: real servers under kills, outages, full disks and index damage, checked against a ledger."""

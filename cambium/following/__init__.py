"""This package serves what a repository itself says: its docs, its history, and the files that notes are about."""

"""This package wraps the system: errors, limits, time, text, files, processes and git."""

"""Latency, start-up, indexing and memory, each against a yardstick from the same run."""

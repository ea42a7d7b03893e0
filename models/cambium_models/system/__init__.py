"""Locks, durable writes and threads. They are in the lowest package so that all three share one of each."""

"""This package holds the locks, durable writes and threads that all the others share. It is no public API."""

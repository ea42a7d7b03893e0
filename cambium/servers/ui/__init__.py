"""The review page: a web front, on loopback, for the people who curate a store."""

"""The review page is a web front, on loopback, for the people who curate a store."""

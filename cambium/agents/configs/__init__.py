"""This package edits the files of a client, keeping all else that is in them, so that each edit can be undone."""

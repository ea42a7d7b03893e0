"""Turns a file's bytes into text, and a page into sections. Import and following share it."""

"""The repository as a source: its docs and history at HEAD, and the files that notes are anchored to."""

"""Items and their rules, as pure functions."""

"""This package changes items across scopes."""

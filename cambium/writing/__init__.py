"""Changes items across scopes."""

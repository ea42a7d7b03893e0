"""This is the client for the user's own language model, which `enrich` and the judge share."""

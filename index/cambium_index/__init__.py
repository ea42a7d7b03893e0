"""Hybrid search over plain documents, with calibrated confidence. Internal to Cambium: nothing here is a public API."""

__all__: list[str] = []

"""Text encoders, model profiles and fitted calibrations. Internal to Cambium: nothing here is a public API."""

__all__: list[str] = []

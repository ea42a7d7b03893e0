"""Text encoders, model profiles and fitted calibrations. Internal to Cambium: nothing here is a public API."""

import os

__all__: list[str] = []

# Both libraries read these when they are imported, and would otherwise report their use.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

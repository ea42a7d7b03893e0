"""Gives freed memory back to the system."""

import ctypes


def release_unused() -> None:
    """glibc keeps what a thread has freed, and loading a model frees tens of megabytes that nothing uses again."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)

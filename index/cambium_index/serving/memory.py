"""Gives freed memory back to the system. glibc keeps much of it, and other C libraries have no such call."""

import ctypes

_LIBC = ctypes.CDLL(None)


def release_unused() -> None:
    """Loading a model, or indexing, frees tens of megabytes that nothing uses again."""
    if trim := getattr(_LIBC, "malloc_trim", None):
        trim(0)

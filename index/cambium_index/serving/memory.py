"""Gives freed memory back to the system. glibc keeps much of it, and other C libraries have no such calls."""

import ctypes

_LIBC = ctypes.CDLL(None)
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # options of mallopt


def release_unused() -> None:
    """Loading a model, or indexing, frees tens of megabytes that nothing uses again."""
    if trim := getattr(_LIBC, "malloc_trim", None):
        trim(0)


def release_large_blocks_at_once() -> None:
    """For a server. Otherwise each thread that has written a large store keeps as much memory as the file is long."""
    if set_option := getattr(_LIBC, "mallopt", None):
        set_option(_MMAP_THRESHOLD, 2 << 20)
        set_option(_TRIM_THRESHOLD, 8 << 20)  # above what a search needs, which would else be paged in each time

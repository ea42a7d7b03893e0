"""These are interpreter settings for Cambium's own processes. A program that imports the library keeps its own."""

import atexit
import gc
import os
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # options of mallopt


class collector_paused:  # a class, because contextlib would be one more import for the shortest commands
    """This pauses garbage collection during large imports, where it would take a tenth of the time."""

    def __enter__(self) -> None:
        gc.disable()

    def __exit__(self, *exception: object) -> None:
        gc.freeze()
        gc.enable()


def tune() -> None:
    # Our matrices are small. BLAS's threads would gain nothing, and spin on the cores that the encoders need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A recall gives up the interpreter lock many times, and behind background work waits this long for each return.
    sys.setswitchinterval(0.0005)
    # Items are many, long-lived and free of cycles, so each pass over them is a pause for nothing.
    gc.set_threshold(100_000, 20, 100)
    atexit.register(gc.freeze)  # the last passes, at exit, are a fifth of a short command's time


def keep_little_spare_memory() -> None:
    """Make glibc's allocator hold less free memory. A server calls this before it starts any thread."""
    import ctypes

    from cambium_system.background import CORES

    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_ARENA_MAX, CORES)  # else each thread has a heap of its own, whose gaps no other can use
        set_option(_MMAP_THRESHOLD, 2 << 20)  # else writing a large store keeps as much memory as the file is long
        set_option(_TRIM_THRESHOLD, 8 << 20)  # above what a search needs, which would else be paged in each time

"""Many small reads from a large file, in one step, through pages that all processes share.

Touching a mapped page that someone has truncated away kills the process. So the kernel does the copying, and reports
an error instead. Where it has no such call, each part is read by itself.
"""

import ctypes
import mmap
import os
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from cambium_index.disk.spans import OpenFile, Span

_MOST_PARTS = 1_024  # IOV_MAX
# PyDLL keeps the interpreter lock, which on a busy server takes longer to get back than the copy does.
_copy = getattr(ctypes.PyDLL(None), "process_vm_readv", None)
if _copy:
    _copy.restype = ctypes.c_ssize_t
    _copy.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_ulong, ctypes.c_void_p, ctypes.c_ulong, ctypes.c_ulong]


class Mapped:
    def __init__(self, span: Span) -> None:
        self.span = span
        self._address = 0
        if _copy and isinstance(span.source, OpenFile):
            with suppress(OSError, ValueError):
                pages = mmap.mmap(span.source.descriptor, span.start + span.size, prot=mmap.PROT_READ)
                self._pages = np.frombuffer(pages, np.uint8)  # never read here
                self._address = self._pages.ctypes.data + span.start

    def gather(self, starts: NDArray[np.int64], sizes: NDArray[np.int64] | int) -> bytes | bytearray:
        """The parts, end to end. The caller checks them."""
        parts = np.empty((len(starts), 2), dtype=np.intp)
        parts[:, 0], parts[:, 1] = starts, sizes
        if len(parts) <= _MOST_PARTS:
            return self._gather(parts)
        return b"".join(self._gather(parts[at : at + _MOST_PARTS]) for at in range(0, len(parts), _MOST_PARTS))

    def _gather(self, parts: NDArray[np.intp]) -> bytes | bytearray:
        if _copy and self._address and (total := int(parts[:, 1].sum())):
            found = bytearray(total)
            into = (ctypes.c_size_t * 2)(ctypes.addressof(ctypes.c_char.from_buffer(found)), total)
            mapped = parts + np.array([self._address, 0], dtype=np.intp)
            if _copy(os.getpid(), into, 1, mapped.ctypes.data, len(parts), 0) == total:
                return found
        return b"".join([self.span.read(start, size) for start, size in parts.tolist()])

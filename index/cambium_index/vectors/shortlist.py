"""Picks the vectors that are worth scoring from their sign bits alone: a coarse pass over all, then a finer one."""

import numpy as np
from numpy.typing import NDArray

from cambium_index.vectors.vector_file import Signs
from cambium_models.vectors import Floats

EXACT_UP_TO = 600  # vectors
# Each pass keeps so many vectors, and such a share of all on top of that.
_COARSE = 1_200, 1 / 50
_FINE = 250, 1 / 600
_BLOCK = 16_384  # vectors compared at once, which keeps the scratch arrays in the processor's cache
_PLANES = np.arange(3, dtype=np.uint8)  # the bits to which the finer pass knows the size of the query's components


def shortlist(signs: Signs, query: Floats, usable: NDArray[np.bool_] | None) -> NDArray[np.intp]:
    total = signs.shape[1]
    count = total if usable is None else int(np.count_nonzero(usable))
    own, strength = _packed(query > 0), np.abs(query)
    if count > 2 * _COARSE[0]:
        entries = _nearest(_coarse(signs, own, strength, usable), count, *_COARSE)
    else:
        entries = np.arange(total) if usable is None else np.flatnonzero(usable)
    if count <= EXACT_UP_TO:
        return entries
    return entries[_nearest(_fine(signs.take(entries, axis=1) ^ own, strength), count, *_FINE)]


def _coarse(signs: Signs, own: Signs, strength: Floats, usable: NDArray[np.bool_] | None) -> NDArray[np.uint16]:
    """The query's small components are mostly noise in a comparison of signs, so only the larger ones vote."""
    weakest = len(strength) * 2 // 5
    voters = _packed(strength > np.partition(strength, weakest)[weakest])
    distances = np.empty(signs.shape[1], dtype=np.uint16)
    for start in range(0, len(distances), _BLOCK):
        differing = signs[:, start : start + _BLOCK] ^ own
        differing &= voters
        np.bitwise_count(differing).sum(axis=0, dtype=np.uint16, out=distances[start : start + _BLOCK])
    if usable is not None:
        distances[~usable] = np.iinfo(np.uint16).max
    return distances


def _fine(differing: Signs, strength: Floats) -> NDArray[np.uint16]:
    """Each sign that differs counts by the size of the query's component."""
    most = 2 ** len(_PLANES) - 1
    sizes = np.minimum(np.rint(strength * (most / 3.2 / max(float(strength.mean()), 1e-12))), most).astype(np.uint8)
    planes = _packed((sizes >> _PLANES[:, None]) & 1 > 0)
    counts = np.bitwise_count(differing & planes) << _PLANES[:, None, None].astype(np.uint16)
    distances: NDArray[np.uint16] = counts.reshape(-1, differing.shape[1]).sum(axis=0, dtype=np.uint16)
    return distances


def _nearest(distances: NDArray[np.uint16], count: int, least: int, share: float) -> NDArray[np.intp]:
    """Everything as near as the last one is taken, so that the order of entries cannot matter."""
    last = min(len(distances) - 1, least + int(count * share))
    return np.flatnonzero(distances <= np.partition(distances, last)[last])


def _packed(bits: NDArray[np.bool_]) -> Signs:
    """As a column of words, to set against the signs."""
    return np.packbits(bits, axis=-1).view(np.uint64)[..., None]

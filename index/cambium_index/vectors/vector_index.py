"""The vector index finds the vectors nearest to a query: sign bits pick a shortlist, and int8 codes score it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cambium_models.vectors import Floats, unit

Places = NDArray[np.intp]
Signs = NDArray[np.uint64]  # by word, then by vector

EXACT_UP_TO = 600  # vectors
# Each pass keeps so many vectors, and such a share of all on top of that.
_COARSE = 1_200, 1 / 50
_FINE = 250, 1 / 600
_BLOCK = 16_384  # vectors compared at once, which keeps the scratch arrays in the CPU's cache
_PLANES = np.arange(3, dtype=np.uint8)  # the bits to which the finer pass knows the size of the query's components
_QUERY_STEPS = 511


class Vectors(NamedTuple):
    """These are the vectors of one segment's pieces. A piece that is not embedded yet has a scale of 0."""

    codes: NDArray[np.int8]
    scales: Floats  # what gives a code length 1
    signs: Signs
    norms: Floats  # by row, the length of the sum of its vectors; 0 if it lacks one

    @classmethod
    def of(cls, codes: NDArray[np.int8], first_pieces: Places) -> "Vectors":
        scales, norms = np.zeros(len(codes), np.float32), np.zeros(len(first_pieces) - 1, np.float32)
        for row in range(0, len(norms), 1_024):
            starts = first_pieces[row : row + 1_025]
            pieces, offsets = slice(starts[0], starts[-1]), starts[:-1] - starts[0]
            block = codes[pieces].astype(np.float32)
            lengths = np.linalg.norm(block, axis=1)
            scales[pieces] = np.where(lengths > 0, 1 / np.maximum(lengths, 1), 0)
            sums = np.linalg.norm(_sums(block * scales[pieces, None], offsets, np.diff(starts)), axis=1)
            norms[row : row + 1_024] = np.where(np.minimum.reduceat(lengths, offsets) > 0, np.maximum(sums, 1e-6), 0)
        return cls(codes, scales, np.ascontiguousarray(_packed(codes > 0)[..., 0].T), norms)

    def cosines(self, pieces: Places, queries: "Queries") -> Floats:
        """Give a row for each query and a column for each piece."""
        found: Floats = queries.steps @ self.codes.take(pieces, axis=0).astype(np.float32).T
        found *= self.scales.take(pieces)
        found *= queries.scales
        return found

    def directions(self, first: Places, counts: Places) -> Floats:
        """Give the direction of the sum of each run of pieces."""
        offsets, pieces = runs(first, counts)
        return unit(_sums(self.codes[pieces] * self.scales[pieces, None], offsets, counts))

    def shortlists(self, query: Floats, pools: Sequence[tuple[Places, float]]) -> list[Places]:
        """Pick, from each pool of pieces, those worth scoring. A pool comes with the share of the effort that it gets.

        A coarse pass over all the sign bits is made once, and then a finer one over each pool's nearest.
        """
        if all(len(pool) <= EXACT_UP_TO * share for pool, share in pools):
            return [pool for pool, _ in pools]
        own, strength = _packed(query > 0), np.abs(query)
        planes, distances, found = _planes(strength), None, []
        for pool, share in pools:
            count = len(pool)
            if count > 2 * _COARSE[0] * share:
                distances = _coarse(self.signs, own, strength) if distances is None else distances
                is_all = count == len(distances)
                pool = pool[_nearest(distances if is_all else distances.take(pool), count, share, *_COARSE)]
            if count > EXACT_UP_TO * share:
                pool = pool[_nearest(_fine(self.signs.take(pool, axis=1) ^ own, planes), count, share, *_FINE)]
            found.append(pool)
        return found


class Queries(NamedTuple):
    """These are query vectors in whole numbers, which float32 adds exactly: a cosine is the same in any batch."""

    steps: Floats
    scales: Floats

    @classmethod
    def of(cls, vectors: Floats) -> "Queries":
        scales = np.maximum(np.abs(vectors).max(axis=1, keepdims=True), np.float32(1e-12)) / np.float32(_QUERY_STEPS)
        return cls(np.rint(vectors / scales), scales)


def runs(first: Places, counts: Places) -> tuple[Places, Places]:
    """Lay runs of consecutive numbers end to end. Give where each run begins, and all the numbers."""
    ends = counts.cumsum()
    offsets = ends - counts
    return offsets, np.arange(ends[-1] if len(ends) else 0) + (first - offsets).repeat(counts)


def _sums(vectors: Floats, starts: Places, counts: Places) -> Floats:
    """Add up each run, as `np.add.reduceat` does, which goes column by column and takes several times as long."""
    sums = vectors[starts]
    for place in range(1, counts.max(initial=0)):
        longer = np.flatnonzero(counts > place)
        sums[longer] += vectors[starts[longer] + place]
    return sums


def _coarse(signs: Signs, own: Signs, strength: Floats) -> NDArray[np.uint16]:
    """Count the signs that differ. The query's small components are mostly noise, so only the larger ones vote."""
    weakest = len(strength) * 2 // 5
    voters = _packed(strength > np.partition(strength, weakest)[weakest])
    distances = np.empty(signs.shape[1], dtype=np.uint16)
    for start in range(0, len(distances), _BLOCK):
        differing = signs[:, start : start + _BLOCK] ^ own
        differing &= voters
        np.add.reduce(np.bitwise_count(differing), axis=0, dtype=np.uint16, out=distances[start : start + _BLOCK])
    return distances


def _planes(strength: Floats) -> Signs:
    most = 2 ** len(_PLANES) - 1
    mean = max(float(strength.sum()) / len(strength), 1e-12)
    sizes = np.minimum(np.rint(strength * (most / 3.2 / mean)), most).astype(np.uint8)
    return _packed((sizes >> _PLANES[:, None]) & 1)


def _fine(differing: Signs, planes: Signs) -> NDArray[np.uint16]:
    """Count each sign that differs by the size of the query's component."""
    ones, twos, fours = np.add.reduce(np.bitwise_count(differing & planes), axis=1, dtype=np.uint16)
    distances: NDArray[np.uint16] = ones + 2 * twos + 4 * fours
    return distances


def _nearest(distances: NDArray[np.uint16], count: int, effort: float, least: int, share: float) -> Places:
    """Take everything as near as the last one that is wanted, so that the order of the pieces cannot matter."""
    last = min(len(distances) - 1, int((least + count * share) * effort))
    wide = distances.astype(np.int32)  # most CPUs have a fast selection only for this width
    wide.partition(last)
    return (distances <= int(wide[last])).nonzero()[0]


def _packed(bits: NDArray[np.bool_] | NDArray[np.uint8]) -> Signs:
    """Pack bits into a column of words, to set against the signs."""
    packed = np.packbits(bits, axis=-1)
    if spare := -packed.shape[-1] % 8:
        packed = np.pad(packed, [(0, 0)] * (packed.ndim - 1) + [(0, spare)])
    return packed.view(np.uint64)[..., None]

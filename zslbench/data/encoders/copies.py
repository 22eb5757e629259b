"""Finds the copies among images, also those that were resized or saved in another format."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

_NEIGHBOURS = 16
_AXES = 8  # of the sketches, along which neighbours are looked for
_NEARER = 0.05  # a copy's distance, as a share of the distance to a typical neighbour
_ROWS_AT_ONCE = 1024


def find_copies(sketches: NDArray[np.float32]) -> NDArray[np.int64]:
    """Group the inputs that are copies of one another.

    A copy is twenty times nearer than the typical neighbour. So the frames of a fixed camera, which all
    resemble each other, are not taken for copies.

    Args:
        sketches: A few numbers for each input, such as the pixels of a thumbnail.

    Returns:
        A number for each input, which its copies share.
    """
    distinct, kinds = np.unique(sketches, axis=0, return_inverse=True)
    if len(distinct) < 4:
        return np.asarray(kinds, np.int64)
    centred = distinct - distinct.mean(axis=0)
    axes = np.linalg.svd(centred[:: max(1, len(centred) // _ROWS_AT_ONCE)], full_matrices=False)[2][:_AXES]
    points = centred @ axes.T
    _, neighbours = KDTree(points).query(points, min(_NEIGHBOURS, len(points)))
    is_copy = np.empty(neighbours.shape, bool)
    for start in range(0, len(points), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        distances = np.linalg.norm(distinct[neighbours[rows]] - distinct[rows, None], axis=2)
        is_copy[rows] = distances <= _NEARER * np.median(distances, axis=1, keepdims=True)
    ends = np.nonzero(is_copy)[0], neighbours[is_copy]
    links = coo_array((np.ones(len(ends[0])), ends), shape=(len(points), len(points)))
    return np.asarray(connected_components(links, directed=False)[1][kinds], np.int64)

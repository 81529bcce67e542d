"""Neighbours on a mesh, whether its nodes are vertices or triangles. Sets of nodes are boolean masks."""

from functools import cached_property

import numpy as np
import scipy

_MAX_NEIGHBOURS = 8


class Graph:
    def __init__(self, first: np.ndarray, second: np.ndarray, nodes: int) -> None:
        one_way = scipy.sparse.csr_array((np.ones(len(first), np.float32), (first, second)), shape=(nodes, nodes))
        self.links = (one_way + one_way.T).tocsr()  # how often each pair was given

    def around(self, nodes: np.ndarray, rings: int = 1) -> np.ndarray:
        """Mark the nodes, and all within so many steps of them."""
        for _ in range(rings):
            nodes = nodes | (self.links @ nodes.astype(np.float32) > 0)
        return nodes

    def connected(self, within: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        """Mark the pieces of `within` that hold a seed."""
        pieces = self.pieces(within)
        return within & np.isin(pieces, pieces[seeds & within])

    def pieces(self, within: np.ndarray) -> np.ndarray:
        """Number the connected pieces of `within`. Other nodes get -1."""
        pieces, inside = np.full(len(within), -1), np.flatnonzero(within)
        links = self.links if within.all() else self.links[inside][:, inside]
        # The links run both ways, and this search is the one that needs no transposed copy.
        pieces[inside] = scipy.sparse.csgraph.connected_components(links, connection="strong")[1]
        return pieces

    def sizes(self, within: np.ndarray) -> np.ndarray:
        """Return the size of the piece that each node belongs to, and 0 outside."""
        pieces = self.pieces(within) + 1
        return np.bincount(pieces)[pieces] * within

    def median(self, values: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Replace each of these nodes' values by the median of its own and its neighbours' among them.

        This removes single points and lines, which are noise, and keeps the height of anything three points wide.
        """
        everywhere, rows = np.full(len(self._table) + 1, np.nan, np.float32), np.arange(len(nodes))
        everywhere[nodes] = values
        ranked = np.sort(everywhere[self._table[nodes]], axis=1)
        count = np.count_nonzero(~np.isnan(ranked), axis=1)
        return (ranked[rows, (count - 1) // 2] + ranked[rows, count // 2]).astype(float) / 2

    @cached_property
    def _table(self) -> np.ndarray:
        """A row holds a node and its neighbours, padded with -1."""
        starts, slots = self.links.indptr, np.arange(_MAX_NEIGHBOURS, dtype=np.int32)
        found = np.append(self.links.indices, -1).take(starts[:-1, None] + slots, mode="clip")
        return np.column_stack([np.arange(len(found)), np.where(slots < np.diff(starts)[:, None], found, -1)])

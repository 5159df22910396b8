"""Operations on graphs whose nodes are merged into groups."""

import numpy as np
from scipy.sparse import csr_array

from pvmap.common.compiling import jit


@jit()
def root_of(parents: np.ndarray, node: int) -> int:
    """Returns the root of a node in a union-find forest, and halves the path to it."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@jit()
def components(parents: np.ndarray) -> np.ndarray:
    """Numbers the trees of a union-find forest from 0, and returns each node's number."""
    numbers, groups, count = np.full(len(parents), -1), np.empty(len(parents), np.int32), 0
    for node in range(len(parents)):
        root = root_of(parents, node)
        if numbers[root] < 0:
            numbers[root], count = count, count + 1
        groups[node] = numbers[root]
    return groups


def pooling(groups: np.ndarray) -> csr_array:
    """Returns the matrix that sums the rows of each group's members."""
    return csr_array((np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))))


def contracted(
    pairs: np.ndarray, values: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the edges (2, n) between groups, with the summed values of their members' edges."""
    return _contracted(pairs[0].astype(np.int32), pairs[1].astype(np.int32), values, groups)


@jit()
def _contracted(
    first: np.ndarray, second: np.ndarray, values: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    latest, earlier = np.full(len(groups), -1, np.int32), np.empty(len(first), np.int32)
    pairs, sums, count = np.empty((2, len(first)), np.int32), np.zeros_like(values), 0
    for edge in range(len(first)):
        a, b = groups[first[edge]], groups[second[edge]]
        if a == b:
            continue
        a, b = min(a, b), max(a, b)
        row = latest[b]  # each group has a linked list of its edges to lower ones
        while row >= 0 and pairs[0, row] != a:
            row = earlier[row]
        if row < 0:
            row, count = count, count + 1
            pairs[0, row], pairs[1, row], earlier[row], latest[b] = a, b, latest[b], row
        for column in range(values.shape[1]):
            sums[row, column] += values[edge, column]
    return pairs[:, :count].copy(), sums[:count].copy()


def members_of(groups: np.ndarray) -> list[np.ndarray]:
    """Returns the nodes of each group."""
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])


@jit()
def row_products(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """Returns the dot products of pairs of rows of a CSR matrix with sorted columns."""
    products = np.zeros(pairs.shape[1], np.float32)
    for edge in range(pairs.shape[1]):
        a, b = pairs[0, edge], pairs[1, edge]
        i, j = starts[a], starts[b]
        while i < starts[a + 1] and j < starts[b + 1]:
            ours, theirs = columns[i], columns[j]
            if ours == theirs:
                products[edge] += values[i] * values[j]
            i, j = i + (ours <= theirs), j + (theirs <= ours)
    return products

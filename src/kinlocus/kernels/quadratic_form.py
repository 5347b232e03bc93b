"""g'Ag for a block-diagonal A, from the blocks' lower triangles."""

import numpy as np

from kinlocus.kernels.lanes import LANES, Vector, at, floats, inlined, load, subroutine


@subroutine
def quadratic_form(triangles: np.ndarray, centred: np.ndarray, size: int) -> Vector:
    """Over blocks of one size. With the size a constant, a small block's genotypes stay in registers."""
    if size == 2:
        return _small_blocks(triangles, centred, 2)
    if size == 3:
        return _small_blocks(triangles, centred, 3)
    if size == 4:
        return _small_blocks(triangles, centred, 4)
    if size == 5:
        return _small_blocks(triangles, centred, 5)
    if size == 6:
        return _small_blocks(triangles, centred, 6)
    if size == 7:
        return _small_blocks(triangles, centred, 7)
    return _any_blocks(triangles, centred, size)


@inlined
def _small_blocks(triangles: np.ndarray, centred: np.ndarray, size: int) -> Vector:
    even = odd = floats(0)
    for block in range(len(centred) // size):
        first, entry = block * size * LANES, block * (size * (size + 1) // 2)
        for row in range(size):
            product = load(centred, first) * at(triangles, entry + row * (row + 1) // 2)
            for column in range(1, size):
                if column <= row:
                    weight = at(triangles, entry + row * (row + 1) // 2 + column)
                    product += load(centred, first + column * LANES) * weight
            even, odd = odd, even + product * load(centred, first + row * LANES)
    return even + odd


@inlined
def _any_blocks(triangles: np.ndarray, centred: np.ndarray, size: int) -> Vector:
    """The inner loop runs across blocks, so that small ones do not make it short."""
    blocks, per_block = len(centred) // size, size * (size + 1) // 2
    even = odd = floats(0)
    for row in range(size):
        for column in range(0, row + 1, 2):
            # A row of odd length ends on one column.
            is_pair, entry = column < row, row * (row + 1) // 2 + column
            for block in range(blocks):
                first, weight = block * size * LANES, block * per_block + entry
                product = load(centred, first + column * LANES) * at(triangles, weight)
                if is_pair:
                    product += load(centred, first + (column + 1) * LANES) * at(triangles, weight + 1)
                even, odd = odd, even + product * load(centred, first + row * LANES)
    return even + odd

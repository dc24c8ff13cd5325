"""Sums of products of a few long rows. BLAS spends half its time on such shapes in copying them."""

from engine.data.series import Array
from engine.numerics.compiled import kernel

# Rows of this length stay in the first-level cache, and are long enough to repay adding up the vector lanes.
BLOCK = 256


@kernel
def padded(rows: int) -> int:
    """`row_products` takes rows four at a time."""
    return (rows + 3) // 4 * 4


@kernel
def row_products(left: Array, right: Array, length: int, out: Array, lower: bool) -> None:
    """out[i, j] = left[i, :length] · right[j, :length], at least for j ≤ i if `lower`. Row counts are `padded`."""
    for i in range(0, len(left), 4):
        for j in range(0, i + 4 if lower else len(right), 2):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = 0.0
            for t in range(length):
                a, b = right[j, t], right[j + 1, t]
                l0, l1, l2, l3 = left[i, t], left[i + 1, t], left[i + 2, t], left[i + 3, t]
                a0, a1, a2, a3 = a0 + l0 * a, a1 + l1 * a, a2 + l2 * a, a3 + l3 * a
                b0, b1, b2, b3 = b0 + l0 * b, b1 + l1 * b, b2 + l2 * b, b3 + l3 * b
            out[i, j], out[i + 1, j], out[i + 2, j], out[i + 3, j] = a0, a1, a2, a3
            out[i, j + 1], out[i + 1, j + 1], out[i + 2, j + 1], out[i + 3, j + 1] = b0, b1, b2, b3

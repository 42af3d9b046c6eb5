"""The small matrix products of attention. BLAS spends most of its time on arranging matrices of this size."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from reid_zoo.runtime.hardware import uses_avx512

COLUMNS = 64
ROWS = 4 if uses_avx512("f") else 1  # so that a tile's sums stay in registers, which Numba's own loops do not manage


def _multiply_tile(typing: Any, left: Any, right: Any, out: Any, row: Any, column: Any, depth: Any) -> Any:
    """Write the ROWS x COLUMNS from [row, column] of left[:, :depth] @ right[:depth]. It checks no bounds.

    All are float32 matrices, and the rows of `right` and `out` are contiguous.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        (row, column, depth), vector = arguments[3:], ir.VectorType(ir.FloatType(), COLUMNS)

        def pointer(matrix: int, kind: Any, *place: Any) -> Any:
            array = context.make_array(signature.args[matrix])(context, builder, arguments[matrix])
            item = cgutils.get_item_pointer(context, builder, signature.args[matrix], array, place)
            return builder.bitcast(item, kind.as_pointer())

        rows = [builder.add(row, row.type(number)) for number in range(ROWS)]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        with cgutils.for_range(builder, depth) as loop:
            numbers = builder.load(pointer(1, vector, loop.index, column), align=4)
            for own, total in zip(rows, sums, strict=True):
                factor = builder.load(pointer(0, vector.element, own, loop.index))
                factors = builder.insert_element(vector(None), factor, row.type(0))
                factors = builder.shuffle_vector(factors, factors, ir.VectorType(ir.IntType(32), COLUMNS)(None))
                product = builder.fmul(factors, numbers, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for own, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), pointer(2, vector, own, column), align=4)

    return types.void(left, right, out, types.intp, types.intp, types.intp), generate


multiply_tile: Any = intrinsic(_multiply_tile)

"""Rows of a table as values in the CPU's vector registers, for numba kernels.

A kernel that loops over a row's floats spends most of its time on the loop. Here the width is part of a table's type,
so `load(table, i)` gives a vector for which `a + b`, `number * a` and `dot(a, b)` compile to straight SIMD code.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function, pack_array, unpack_tuple
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

Table = NDArray[np.void]  # one record a row

_LANES = 8  # floats in a register. LLVM splits it on CPUs with narrower ones.
_LINE = 64  # bytes in a cache line
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_REGISTER = ir.VectorType(_FLOAT, _LANES)
_FUSE = ("contract",)  # lets a product and a sum become one instruction


def allocate(rows: int, width: int) -> tuple[Table, NDArray[np.float32]]:
    """A table of zeros, and the same memory as a (rows, width) array. Rows are padded to whole registers."""
    padded = -(-width // _LANES) * _LANES
    memory = np.zeros(rows * padded * 4 + _LINE, np.uint8)
    table = memory[-memory.ctypes.data % _LINE :][: rows * padded * 4].view([("row", np.float32, padded)])
    return table, table["row"][:, :width]


class Vector(types.Type):
    def __init__(self, registers: int) -> None:
        self.registers = registers
        super().__init__(f"Vector({registers})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.ArrayType(_REGISTER, vector.registers))


def _row_of(table: Any) -> Vector:
    return Vector(table.dtype.size // (4 * _LANES))


def _addresses(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Of the registers' worth of floats in row `arguments[1]` of the table `arguments[0]`."""
    table = signature.args[0]
    row = builder.gep(context.make_array(table)(context, builder, arguments[0]).data, [arguments[1]])
    first = builder.bitcast(row, _REGISTER.as_pointer())
    return [builder.gep(first, [_INT(index)]) for index in range(_row_of(table).registers)]


def _call(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(get_or_insert_function(builder.module, kind, name), arguments, **flags)


def _pairwise(builder: Any, operation: Callable[..., Any], vectors: Any) -> list[Any]:
    left, right = (unpack_tuple(builder, vector) for vector in vectors)
    return [operation(a, b, flags=_FUSE) for a, b in zip(left, right, strict=True)]


# An intrinsic is given its arguments' types, and answers with its signature and a function that emits its code.
# Kernels call it without the first argument.
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


@_intrinsic
def zero(_: Any, table: Any) -> Any:
    """The zero vector of the table's width."""
    return _row_of(table)(table), lambda context, builder, signature, _: context.get_constant_null(_row_of(table))


@_intrinsic
def load(_: Any, table: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, *call: Any) -> Any:
        return pack_array(builder, [builder.load(at, align=4) for at in _addresses(context, builder, *call)])

    return _row_of(table)(table, types.intp), emit


@_intrinsic
def add_to(_: Any, table: Any, row: Any, vector: Any) -> Any:
    """table[row] += vector"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        addresses = _addresses(context, builder, signature, arguments)
        for at, part in zip(addresses, unpack_tuple(builder, arguments[2]), strict=True):
            builder.store(builder.fadd(builder.load(at, align=4), part, flags=_FUSE), at, align=4)

    return types.void(table, types.intp, vector), emit


@_intrinsic
def prefetch(_: Any, table: Any, row: Any) -> Any:
    """Start to bring a row into the cache, without waiting for it."""

    def emit(context: Any, builder: Any, *call: Any) -> None:
        addresses = _addresses(context, builder, *call)
        for at in [*addresses[: -1 : _LINE // (4 * _LANES)], addresses[-1]]:
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), at, _INT(1), _INT(3), _INT(1))  # write, keep, data

    return types.void(table, types.intp), emit


@_intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts = _pairwise(builder, builder.fmul, arguments)
        sums = parts[:2]  # Two running sums, so that each addition need not wait for the last.
        for part in parts[2:]:
            sums = [sums[1], builder.fadd(sums[0], part, flags=_FUSE)]
        total = builder.fadd(*sums) if len(sums) == 2 else sums[0]
        return _call(
            builder, f"llvm.vector.reduce.fadd.v{_LANES}f32", _FLOAT, _FLOAT(-0.0), total, fastmath=["reassoc"]
        )

    return types.float32(left, right), emit


@type_callable(operator.add)
@type_callable(operator.mul)
def _result_type(_: Any) -> Any:
    return lambda left, right: right if isinstance(right, Vector) else None


@lower_builtin(operator.add, Vector, Vector)
def _sum(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return pack_array(builder, _pairwise(builder, builder.fadd, arguments))


@lower_builtin(operator.mul, types.float32, Vector)
def _product(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    spread = _REGISTER(None)
    for lane in range(_LANES):
        spread = builder.insert_element(spread, arguments[0], _INT(lane))
    return pack_array(
        builder, [builder.fmul(spread, part, flags=_FUSE) for part in unpack_tuple(builder, arguments[1])]
    )

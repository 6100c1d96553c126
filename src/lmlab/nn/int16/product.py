"""Products of float32 tensors, taken in integers.

Shapes: M rows on the left, N rows on the right, K columns of both.
"""

from copy import copy
from functools import lru_cache
from typing import Self

import numpy as np
import torch
from torch import Tensor

from lmlab.nn.int16 import kernels
from lmlab.nn.int16.jit import LANES

_BLOCK_BYTES = 200_000  # of the left operand, to stay in a core's own cache
_TASKS = 4  # for each thread, so that none waits long for the last
_FEW_ROWS = 32  # These wait for memory, which delivers best in long stretches.
_LINE = 64  # bytes


class Packed:
    """A (rows, K) matrix as panels of integers."""

    def __init__(self, matrix: Tensor) -> None:
        assert matrix.dtype == torch.float32 and matrix.is_cpu
        self.rows, self.columns = matrix.shape
        rows, self.pairs = _round_up(self.rows, LANES), _round_up(self.columns, LANES) // 2
        self._memory = np.empty(4 * rows * (self.pairs + 1) + _LINE, np.uint8)  # numpy asks for huge pages.
        self.panels = _round_up(self._memory.ctypes.data, _LINE)
        self.units = self.panels + 4 * rows * self.pairs
        if matrix.is_contiguous() or not matrix.T.is_contiguous():
            kernel, tasks, matrix = kernels.pack_rows, rows // LANES, matrix.contiguous()
        else:
            kernel, tasks, matrix = kernels.pack_columns, -(-rows // kernels.STRIP), matrix.T
        kernel(tasks, matrix.data_ptr(), *matrix.shape, self.panels, self.units, self.pairs)

    def __getitem__(self, rows: slice) -> Self:
        """A view of consecutive rows, from the start of a panel."""
        first, last, step = rows.indices(self.rows)
        assert first % LANES == 0 and step == 1
        view = copy(self)
        view.rows, view.panels, view.units = last - first, self.panels + 4 * first * self.pairs, self.units + 4 * first
        return view


def product(left: Packed, right: Packed, bias: Tensor | None = None) -> Tensor:  # (M, K), (N, K), (N,) -> (M, N)
    if left.columns != right.columns:
        raise ValueError(f"Rows of {left.columns} and of {right.columns} numbers can't be multiplied")
    out = torch.empty(left.rows, right.rows, dtype=torch.float32)
    if left.rows and right.rows:
        bias = None if bias is None else bias.float().contiguous()
        offsets = (out.data_ptr(), 0) if bias is None else (bias.data_ptr(), bias.numel())
        height, tasks, *block = _blocks(left.rows, right.rows, left.pairs, torch.get_num_threads())
        operands = (left.panels, left.units, right.panels, right.units, *offsets)
        kernels.multiply(height)(tasks, *operands, out.data_ptr(), left.rows, right.rows, left.pairs, *block)
    return out


@lru_cache
def _blocks(rows: int, columns: int, pairs: int, threads: int) -> tuple[int, int, int, int]:
    """A tile's height, the number of blocks, and a block's rows and columns."""
    height = min(rows, kernels.TILE_ROWS)
    block_rows = _round_up(-(-rows // (1 + 4 * rows * pairs // _BLOCK_BYTES)), height)
    down = -(-rows // block_rows)
    tasks = threads * min(_TASKS, 1 + rows // _FEW_ROWS)
    block_columns = _round_up(-(-columns // -(-tasks // down)), kernels.TILE_COLUMNS)
    return height, down * -(-columns // block_columns), block_rows, block_columns


def _round_up(number: int, step: int) -> int:
    return number + -number % step

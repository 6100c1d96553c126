"""Rounding a matrix into panels, and multiplying two such matrices (after Goto and van de Geijn, 2008).

A panel holds eight rows. It goes along them two columns at a time, so that a register holds one pair from each row.
Zeros fill up the rows and columns. Beside the panels lies each row's unit: what the integer 1 stands for.
"""

from functools import cache, partial

from llvmlite import ir

from lmlab.nn.int16.jit import DOUBLES, FLOAT, FLOATS, INT, INTS, LANES, SHORT, Code, Kernel, Memory, Sum, Value

TILE_ROWS, TILE_COLUMNS = 6, 2 * LANES  # Twelve registers of sums, which leaves four for the operands.
STRIP = 128  # columns that a task of `pack_columns` takes

_LENGTH = 32760  # of a scaled row
_SHORTEST = 1e-30  # A row that is shorter is not scaled up all the way, or its unit would underflow.
_SHORTS = ir.VectorType(SHORT, 2 * LANES)
_LINE = 16  # 32-bit numbers in a cache line
_AHEAD, _STREAM = 8, 256  # rows of a matrix, and numbers of a row or panel, by which prefetching leads


@Kernel
def pack_rows(
    code: Code, panel: Value, matrix: Memory, rows: Value, columns: Value, panels: Memory, units: Memory, pairs: Value
) -> None:
    """A task is a panel."""
    numbers = [panel * LANES + lane for lane in range(LANES)]
    starts = [matrix + number * columns for number in numbers]
    widths = [columns.where(number < rows, 0) for number in numbers]

    def read(column: Value) -> list[Value]:
        return [(start + column).load_first(width - column) for start, width in zip(starts, widths, strict=True)]

    squares = [Sum(code, DOUBLES) for _ in range(LANES)]
    for lane, (start, width) in enumerate(zip(starts, widths, strict=True)):
        for column in code.range(0, width, 2 * LANES):
            (start + column + 2 * _STREAM).prefetch()
            first, second = (_square((start + at).load_first(width - at)) for at in (column, column + LANES))
            squares[lane].add(first + second)
    total, *others = _transpose([square.total for square in squares])
    unit = _unit(code, sum(others, total))
    (units + panel * LANES).store(unit)
    scale = code.value(1.0, FLOATS) / unit
    for pair in code.range(0, pairs, LANES // 2):
        rounded = [_round(code, part * scale) for part in _transpose(read(pair * 2))]
        for index in range(LANES // 2):
            (panels + (panel * pairs + pair + index) * LANES).store(_pair(*rounded[2 * index : 2 * index + 2]))


@Kernel
def pack_columns(
    code: Code, strip: Value, matrix: Memory, rows: Value, columns: Value, panels: Memory, units: Memory, pairs: Value
) -> None:
    """Packs the transpose of the matrix. A task is a strip of columns."""
    first = strip * STRIP
    width = (columns - first).at_most(STRIP)
    squares, scales = code.scratch(2 * STRIP), code.scratch(STRIP)

    def read(row: Value, column: Value) -> list[Value]:
        places = [(matrix + (row + down) * columns + first + column, row + down < rows) for down in range(LANES)]
        return [place.load_first((width - column).where(inside, 0)) for place, inside in places]

    for column in code.range(0, width, LANES):
        (squares + column * 2).store(code.value(0.0, DOUBLES))
    for row in code.range(0, rows, LANES):
        for column in code.range(0, width, LANES):
            for down in range(_AHEAD, _AHEAD + LANES):
                (matrix + (row + down) * columns + first + column).prefetch()
            (squares + column * 2).store(sum(map(_square, read(row, column)), (squares + column * 2).load(DOUBLES)))
    for column in code.range(0, width, LANES):
        unit = _unit(code, (squares + column * 2).load(DOUBLES))
        (units + first + column).store(unit)
        (scales + column).store(code.value(1.0, FLOATS) / unit)
    for pair in code.range(0, pairs, LANES // 2):
        for column in code.range(0, width, LANES):
            rounded = [_round(code, part * (scales + column).load(FLOATS)) for part in read(pair * 2, column)]
            for index in range(LANES // 2):
                place = panels + (first + column) * pairs + (pair + index) * LANES
                place.store(_pair(*rounded[2 * index : 2 * index + 2]))


@cache
def multiply(height: int) -> Kernel:
    return Kernel(partial(_multiply, height))


def _multiply(
    height: int,
    code: Code,
    task: Value,
    left: Memory,
    left_units: Memory,
    right: Memory,
    right_units: Memory,
    bias: Memory,
    biases: Value,
    out: Memory,
    rows: Value,
    columns: Value,
    pairs: Value,
    block_rows: Value,
    block_columns: Value,
) -> None:
    """out = left @ right.T + bias. A task is a block of `out`, whose rows of `left` stay in the cache."""
    across = (columns + block_columns - 1) // block_columns
    top, first = task // across * block_rows, task % across * block_columns
    bottom, last = (top + block_rows).at_most(rows), (first + block_columns).at_most(columns)
    tiles = (bottom - top + (height - 1)) // height
    pace = (tiles + (_LINE - 1)) // tiles  # The tiles share out the fetching of the next two panels of `right`.
    for column in code.range(first, last, TILE_COLUMNS):
        halves = [column, column + LANES]
        # An odd panel at the end is read twice, and what is past the last row or column is not stored.
        rights = [right + half.where(half < columns, column) * pairs for half in halves]
        for row in code.range(top, bottom, height):
            numbers = [(row + down).at_most(rows - 1) for down in range(height)]
            lefts = [left + (number // LANES * LANES * pairs + number % LANES) for number in numbers]
            coming = right + (column + TILE_COLUMNS + (row - top) // height * pace) * pairs
            sums = [[Sum(code, INTS) for _ in halves] for _ in numbers]
            for at in code.range(0, pairs * LANES, LANES):
                # A lone tile spends its time on waiting for memory, and does best to ask for what it needs next.
                soon = [start + at + _STREAM for start in rights]
                for place in soon if height < TILE_ROWS else [coming + at // LANES * pace]:
                    place.prefetch()
                weights = [(start + at).load(_SHORTS) for start in rights]
                for start, line in zip(lefts, sums, strict=True):
                    pair = (start + at).load(INT).spread().cast("bitcast", _SHORTS)
                    for weight, total in zip(weights, line, strict=True):
                        total.add(code.call("x86.avx2.pmadd.wd", INTS, pair, weight))
            for side, half in enumerate(halves):
                units, offsets = (
                    (right_units + half).load_first(columns - half),
                    (bias + half).load_first(biases - half),
                )
                for number, line in zip(numbers, sums, strict=True):
                    result = (
                        line[side].total.cast("sitofp", FLOATS) * units * (left_units + number).load(FLOAT).spread()
                    )
                    (out + number * columns + half).store_first(columns - half, result + offsets)


def _square(floats: Value) -> Value:
    """In double precision, where it can neither overflow nor vanish."""
    wide = floats.cast("fpext", DOUBLES)
    return wide * wide


def _unit(code: Code, squares: Value) -> Value:
    """A NaN or an infinity in a row is kept by its unit, and so reaches all the row's results."""
    length = code.call("sqrt.v8f64", DOUBLES, squares)
    return (code.value(_SHORTEST, DOUBLES).where(length < _SHORTEST, length) / _LENGTH).cast("fptrunc", FLOATS)


def _round(code: Code, floats: Value) -> Value:
    return code.call("x86.avx.cvt.ps2dq.256", INTS, floats)


def _pair(low: Value, high: Value) -> Value:
    return low & 0xFFFF | high << 16


def _transpose(vectors: list[Value]) -> list[Value]:
    """Each round swaps one bit of the lane's number with that bit of the vector's."""
    for bit in (1, 2, 4):
        vectors = [
            vectors[index & ~bit].pick(
                [lane & ~bit | index & bit | LANES * bool(lane & bit) for lane in range(LANES)], vectors[index | bit]
            )
            for index in range(LANES)
        ]
    return vectors

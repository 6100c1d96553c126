"""Python functions that write AVX2 code through LLVM, to run on PyTorch's own threads.

A kernel's body runs once, on symbolic values, and each operation emits its instruction. So Python's own loops unroll,
while `code.range` becomes a loop of the machine code. Compiling takes less time than
importing numba would, so nothing is cached.
"""

import ctypes
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from llvmlite import binding, ir

LANES = 8  # 32-bit numbers in a register
INDEX, INT, SHORT, FLOAT, DOUBLE = ir.IntType(64), ir.IntType(32), ir.IntType(16), ir.FloatType(), ir.DoubleType()
INTS, FLOATS, DOUBLES = (ir.VectorType(kind, LANES) for kind in (INT, FLOAT, DOUBLE))

_parallel = ctypes.CDLL(None).GOMP_parallel  # of the OpenMP library that PyTorch has loaded
_parallel.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]


def _operator(on_integers: str, on_floats: str = "") -> Callable[["Value", "Value | float"], "Value"]:
    def emit(self: "Value", other: "Value | float") -> "Value":
        kind = getattr(self.ir.type, "element", self.ir.type)
        operation = getattr(self.code.builder, on_integers if isinstance(kind, ir.IntType) else on_floats)
        return Value(self.code, operation(self.ir, self.code.value(other, self.ir.type).ir))

    return emit


@dataclass
class Value:
    """A number, or a vector of them."""

    code: "Code"
    ir: Any

    __add__, __sub__, __mul__ = _operator("add", "fadd"), _operator("sub", "fsub"), _operator("mul", "fmul")
    __truediv__, __floordiv__, __mod__ = _operator("", "fdiv"), _operator("udiv"), _operator("urem")
    __and__, __or__, __lshift__ = _operator("and_"), _operator("or_"), _operator("shl")

    def __lt__(self, other: "Value | float") -> "Value":
        builder, kind = self.code.builder, getattr(self.ir.type, "element", self.ir.type)
        compare = builder.icmp_signed if isinstance(kind, ir.IntType) else builder.fcmp_ordered
        return Value(self.code, compare("<", self.ir, self.code.value(other, self.ir.type).ir))

    def where(self, condition: "Value", otherwise: "Value | float") -> "Value":
        other = self.code.value(otherwise, self.ir.type)
        return Value(self.code, self.code.builder.select(condition.ir, self.ir, other.ir))

    def at_most(self, limit: "Value | int") -> "Value":
        return self.where(self < limit, limit)

    def cast(self, instruction: str, kind: Any) -> "Value":
        return Value(self.code, getattr(self.code.builder, instruction)(self.ir, kind))

    def pick(self, lanes: Sequence[int], following: "Value | None" = None) -> "Value":
        """These lanes of the vector, and of a second one that follows it."""
        order = ir.VectorType(INT, len(lanes))([INT(lane) for lane in lanes])
        return Value(self.code, self.code.builder.shuffle_vector(self.ir, (following or self).ir, order))

    def spread(self) -> "Value":
        """The number in every lane."""
        empty = ir.VectorType(self.ir.type, LANES)(None)
        return Value(self.code, self.code.builder.insert_element(empty, self.ir, INT(0))).pick([0] * LANES)


class Memory(Value):
    """The address of 32-bit numbers, of either kind."""

    def __add__(self, offset: Value | float) -> "Memory":
        return Memory(self.code, self.code.builder.gep(self.ir, [self.code.value(offset, INDEX).ir]))

    def load(self, kind: Any) -> Value:
        return Value(self.code, self.code.builder.load(self.cast("bitcast", kind.as_pointer()).ir, align=4))

    def store(self, value: Value) -> None:
        self.code.builder.store(value.ir, self.cast("bitcast", value.ir.type.as_pointer()).ir, align=4)

    def load_first(self, count: Value) -> Value:
        """A register of floats. Lanes from `count` on are zero, and their memory is not touched."""
        return self.code.call("x86.avx.maskload.ps.256", FLOATS, self._bytes(), self._mask(count))

    def store_first(self, count: Value, floats: Value) -> None:
        with self.code.builder.if_else((count < LANES).ir, likely=False) as (part, whole):
            with part:  # Masked stores are slow on AMD's CPUs.
                self.code.call("x86.avx.maskstore.ps.256", ir.VoidType(), self._bytes(), self._mask(count), floats)
            with whole:
                self.store(floats)

    def prefetch(self) -> None:
        """Any address is safe."""
        to_read, into_l2, as_data = (self.code.value(flag, INT) for flag in (0, 2, 1))
        self.code.call("prefetch.p0", ir.VoidType(), self._bytes(), to_read, into_l2, as_data)

    def _bytes(self) -> Value:
        return self.cast("bitcast", ir.IntType(8).as_pointer())

    def _mask(self, count: Value) -> Value:
        lanes = Value(self.code, INTS([INT(lane) for lane in range(LANES)]))
        return (lanes < count.cast("trunc", INT).spread()).cast("sext", INTS)


class Sum:
    """A running total, kept in registers."""

    def __init__(self, code: "Code", kind: Any) -> None:
        self._code, self._place = code, code.reserve(kind)
        code.builder.store(kind(None), self._place)

    @property
    def total(self) -> Value:
        return Value(self._code, self._code.builder.load(self._place))

    def add(self, term: Value) -> None:
        self._code.builder.store((self.total + term).ir, self._place)


@dataclass
class Code:
    builder: Any

    def value(self, number: Value | float, kind: Any) -> Value:
        return number if isinstance(number, Value) else Value(self, kind(number))

    def call(self, intrinsic: str, result: Any, *arguments: Value) -> Value:
        module, name = self.builder.module, f"llvm.{intrinsic}"
        kind = ir.FunctionType(result, [argument.ir.type for argument in arguments])
        function = module.globals.get(name) or ir.Function(module, kind, name)
        return Value(self, self.builder.call(function, [argument.ir for argument in arguments]))

    def reserve(self, kind: Any, count: int | None = None) -> Any:
        with self.builder.goto_entry_block():
            return self.builder.alloca(kind, count)

    def scratch(self, count: int) -> Memory:
        return Memory(self, self.reserve(INT, count))

    def range(self, start: Value | int, stop: Value, step: int = 1) -> Iterator[Value]:
        done = Sum(self, INDEX)
        for index in self.until(lambda: done.total + start, stop):
            yield index
            done.add(self.value(step, INDEX))

    def until(self, next_index: Callable[[], Value], stop: Value) -> Iterator[Value]:
        test, body, after = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        index = next_index()
        self.builder.cbranch((index < stop).ir, body, after)
        self.builder.position_at_end(body)
        yield index
        self.builder.branch(test)
        self.builder.position_at_end(after)


class Kernel:
    """`body(code, task, *arguments)`, run for each task by whichever thread is free. Arguments are 64-bit integers."""

    def __init__(self, body: Callable[..., None]) -> None:
        self._body = body
        self._kinds = [parameter.annotation for parameter in inspect.signature(body).parameters.values()][2:]
        self._frame = ctypes.c_int64 * (2 + len(self._kinds))  # the next task, their number, the arguments

    def __call__(self, tasks: int, *arguments: int) -> None:
        _parallel(self._compiled[0], self._frame(0, tasks, *arguments), torch.get_num_threads() if tasks > 1 else 1, 0)

    @cached_property
    def _compiled(self) -> tuple[int, Any]:
        """The function's address, and the engine that owns its memory."""
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        machine = binding.Target.from_default_triple().create_target_machine("haswell", opt=2, jit=True)
        module = binding.parse_assembly(str(self._module()))
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.run(module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()))
        engine = binding.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        return engine.get_function_address("kernel"), engine

    def _module(self) -> Any:
        module = ir.Module()
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), [INDEX.as_pointer()]), "kernel")
        builder, frame = ir.IRBuilder(function.append_basic_block()), function.args[0]
        code = Code(builder)
        tasks, *numbers = (builder.load(builder.gep(frame, [INT(1 + at)])) for at in range(1 + len(self._kinds)))
        arguments = [
            Memory(code, builder.inttoptr(number, INT.as_pointer())) if kind is Memory else Value(code, number)
            for kind, number in zip(self._kinds, numbers, strict=True)
        ]

        def claim() -> Value:
            return Value(code, builder.atomic_rmw("add", frame, INDEX(1), "monotonic"))

        for task in code.until(claim, Value(code, tasks)):
            self._body(code, task, *arguments)
        builder.ret_void()
        return module

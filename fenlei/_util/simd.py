"""Vectors of a fixed width for Numba, which LLVM maps to AVX2, AVX-512 or NEON registers.

Numba's own loops keep running sums in memory and check for aliasing on every row. These values
stay in registers. Offsets count elements from the start of a C-ordered array and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, models, overload, register_model

_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic(prefer_literal=True)

Function = TypeVar("Function", bound=Callable[..., Any])


def step(function: Function, *, allocates: bool = False) -> Function:
    """A part of a kernel, which Python cannot call. Only arrays that it makes are counted."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    options |= {"error_model": "numpy", "fastmath": True, "_nrt": allocates}
    options["forceinline"] = not allocates  # a call would copy every table's address and shape
    return cast(Function, numba.njit(function, **options))


class Vector(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        self.is_float = isinstance(element, types.Float)
        super().__init__(f"Vector({element}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))  # type: ignore[no-untyped-call]


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, to: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), context.get_value_type(to).as_pointer())


@_intrinsic
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`lanes` elements. Bytes are widened to 16 bits, so that a few of them can be added."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    stored = Vector(array.dtype, lanes.literal_value)
    loaded = Vector(types.int16, stored.lanes) if array.dtype == types.int8 else stored

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], stored)
        value = builder.load(address, align=1)
        return value if loaded is stored else builder.sext(value, context.get_value_type(loaded))

    return loaded(array, types.intp, lanes), emit


@_intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1], vector), align=1)

    return (types.void(array, types.intp, vector), emit) if array.dtype == vector.element else None


@_intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start bringing the cache line at `offset` in from memory."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], types.int8)
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # for reading, keep close, data
        signature = ir.FunctionType(ir.VoidType(), [arg.type for arg in (address, *flags)])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature)
        builder.call(function, [address, *flags])

    return types.void(array, types.intp), emit


@_intrinsic
def spread(_: Any, value: Any, lanes: Any) -> Any:
    """`value` as a float32 in every lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(types.float32, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        blank = context.get_value_type(vector)(None)
        first = builder.insert_element(blank, args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(
            first, blank, ir.VectorType(ir.IntType(32), vector.lanes)(None)
        )

    return vector(types.float32, lanes), emit


@_intrinsic
def floats(_: Any, vector: Any) -> Any:
    result = Vector(types.float32, vector.lanes)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if vector.is_float:
            return args[0]
        return builder.sitofp(args[0], context.get_value_type(result))

    return result(vector), emit


@_intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    def emit(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        compare = builder.fcmp_ordered if left.is_float else builder.icmp_signed
        return builder.select(compare(">", *args), *args)

    return left(left, left), emit


@_intrinsic
def equal_lanes(_: Any, left: Any, right: Any) -> Any:
    """Of two vectors of integers: bit i is set if they agree in lane i."""

    def emit(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.icmp_unsigned("==", *args), ir.IntType(left.lanes))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(left, left), emit


@_intrinsic
def trailing_zeros(_: Any, bits: Any) -> Any:
    def emit(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return bits(bits), emit


@_intrinsic
def choose(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    """One of two integers, without a branch. LLVM would make one of a plain `if`, or of `min`."""

    def emit(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.intp(types.boolean, types.intp, types.intp), emit


def _reduction(name: str, *start: Any) -> Callable[..., Any]:
    @_intrinsic
    def reduce(_: Any, vector: Any) -> Any:
        def emit(_context: Any, builder: Any, _: Any, args: Any) -> Any:
            signature = ir.FunctionType(ir.FloatType(), [arg.type for arg in (*start, *args)])
            full_name = f"llvm.vector.reduce.{name}.v{vector.lanes}f32"
            function = builder.module.declare_intrinsic(full_name, fnty=signature)
            return builder.call(function, [*start, *args], fastmath=("fast",))

        return types.float32(vector), emit

    return reduce


# Of all the lanes of a vector of floats.
largest, total = _reduction("fmax"), _reduction("fadd", ir.FloatType()(0))


def _define(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    @_intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(_context: Any, builder: Any, _: Any, args: Any) -> Any:
            if left.is_float:
                return getattr(builder, f"f{instruction}")(*args, flags=["contract"])
            return getattr(builder, instruction)(*args)

        return left(left, left), emit

    def implementation(left: Any, right: Any) -> Any:
        if isinstance(left, Vector) and left == right:
            return lambda left, right: apply(left, right)
        return None

    overload(symbol, strict=False)(implementation)


_define(operator.add, "add")
_define(operator.sub, "sub")
_define(operator.mul, "mul")
_define(operator.truediv, "div")

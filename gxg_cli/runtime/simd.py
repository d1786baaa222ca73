"""Explicit SIMD code for Numba kernels, written as ordinary Python functions.

A vector function runs once, while its caller compiles. Its arguments are symbolic, and each operation on
them emits an LLVM instruction. It can therefore call any Python function that only applies operators, and
can hold values in NumPy object arrays. Python loops are unrolled; the `iter_` functions and
`execute_if` emit run-time control flow. The instructions are generic, so they compile for any CPU.
Loads and stores are not bounds-checked.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numpy.typing import DTypeLike, NDArray

from gxg_cli.runtime.jit import FASTMATH_FLAGS, get_cpu_features

HAS_AVX512 = "+avx512bw" in get_cpu_features()
REGISTER_BYTES = 64 if HAS_AVX512 else 32
FLOAT_LANE_COUNT, DOUBLE_LANE_COUNT = REGISTER_BYTES // 4, REGISTER_BYTES // 8
CACHE_LINE_BYTES = 64
WORD_SIZE = 64  # The bits of an int64.

_INT32, _INT64, _FLOAT, _DOUBLE = ir.IntType(32), ir.IntType(64), ir.FloatType(), ir.DoubleType()
_builder: ContextVar[Any] = ContextVar("builder")


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike, allocate: Any = np.empty) -> NDArray[Any]:
    """Return an array that starts on a cache line, because a load across two lines takes twice as long."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = allocate(byte_count + CACHE_LINE_BYTES, dtype=np.uint8)
    start = -buffer.__array_interface__["data"][0] % CACHE_LINE_BYTES
    return buffer[start : start + byte_count].view(dtype).reshape(shape)


def allocate_aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return `allocate_aligned` filled with zeros. Clearing a large array can hold the GIL."""
    return allocate_aligned(shape, dtype, np.zeros)


def pad_columns(array: NDArray[Any], min_count: int) -> NDArray[Any]:
    """Return a C-contiguous `array` with at least `min_count` columns, so that a row can fill a vector."""
    padding = min_count - array.shape[1]
    return np.pad(array, [(0, 0), (0, padding)]) if padding > 0 else np.ascontiguousarray(array)


def _get_element_type(llvm_type: Any) -> Any:
    return llvm_type.element if isinstance(llvm_type, ir.VectorType) else llvm_type


def _is_floating(llvm_type: Any) -> bool:
    return _get_element_type(llvm_type) in (_FLOAT, _DOUBLE)


def _convert_operand(operand: Any, target: Any) -> Any:
    """Return a number or a `Value` as the LLVM type `target`. Scalars are broadcast; integers are signed."""
    builder, element = _builder.get(), _get_element_type(target)
    if not isinstance(operand, Value):
        number = ir.Constant(element, float(operand) if _is_floating(element) else int(operand))
        return number if element == target else ir.Constant(target, [number] * target.count)
    value, source = operand.llvm_value, _get_element_type(operand.llvm_value.type)
    if source == value.type and element != target:
        vector = builder.insert_element(target(None), _convert_operand(operand, element), _INT32(0))
        return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, target.count)(None))
    if source == element:
        return value
    if _is_floating(source) and _is_floating(element):
        return builder.fpext(value, target) if element == _DOUBLE else builder.fptrunc(value, target)
    if _is_floating(source):
        return builder.fptosi(value, target)
    if _is_floating(element):
        return builder.uitofp(value, target) if source.width == 1 else builder.sitofp(value, target)
    if source.width > element.width:
        return builder.trunc(value, target)
    return builder.zext(value, target) if source.width == 1 else builder.sext(value, target)


def _promote_operands(*operands: Any) -> list[Any]:
    """Convert to the type of the first vector, or else of the first scalar. Floats take precedence."""
    operand_types = [operand.llvm_value.type for operand in operands if isinstance(operand, Value)]
    target = next((type_ for type_ in operand_types if isinstance(type_, ir.VectorType)), operand_types[0])
    if any(map(_is_floating, operand_types)) or any(isinstance(operand, float) for operand in operands):
        element = _DOUBLE if _DOUBLE in map(_get_element_type, operand_types) else _FLOAT
        target = ir.VectorType(element, target.count) if isinstance(target, ir.VectorType) else element
    return [_convert_operand(operand, target) for operand in operands]


def _call_intrinsic(name: str, return_type: Any, *arguments: Any) -> Value:
    builder, function_type = _builder.get(), ir.FunctionType(return_type, [item.type for item in arguments])
    return Value(builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments))


def _define_operator(integer_opcode: str, float_opcode: str = "", is_reflected: bool = False) -> Any:
    def apply_operator(self: Value, other: Any) -> Any:
        if isinstance(other, np.ndarray):
            return NotImplemented  # NumPy then applies the operator to each element.
        operands = _promote_operands(*((other, self) if is_reflected else (self, other)))
        if _is_floating(operands[0].type):
            return Value(getattr(_builder.get(), float_opcode)(*operands, flags=sorted(FASTMATH_FLAGS)))
        return Value(getattr(_builder.get(), integer_opcode)(*operands))

    return apply_operator


def _define_comparison(symbol: str) -> Any:
    def compare_values(self: Value, other: Any) -> Value:
        builder, operands = _builder.get(), _promote_operands(self, other)
        compare = builder.fcmp_ordered if _is_floating(operands[0].type) else builder.icmp_signed
        return Value(compare(symbol, *operands))

    return compare_values


class Value:
    """A symbolic scalar or vector of floats, integers that wrap around, or booleans. `>>` shifts in 0."""

    def __init__(self, llvm_value: Any) -> None:
        self.llvm_value = llvm_value

    __add__ = __radd__ = _define_operator("add", "fadd")
    __mul__ = __rmul__ = _define_operator("mul", "fmul")
    __sub__, __rsub__ = _define_operator("sub", "fsub"), _define_operator("sub", "fsub", is_reflected=True)
    __truediv__, __rtruediv__ = _define_operator("", "fdiv"), _define_operator("", "fdiv", is_reflected=True)
    __and__, __or__, __xor__ = _define_operator("and_"), _define_operator("or_"), _define_operator("xor")
    __lshift__, __rshift__ = _define_operator("shl"), _define_operator("lshr")
    __lt__, __le__, __eq__ = _define_comparison("<"), _define_comparison("<="), _define_comparison("==")
    __gt__, __ge__, __ne__ = _define_comparison(">"), _define_comparison(">="), _define_comparison("!=")

    def __bool__(self) -> bool:
        raise TypeError("A symbolic value has no truth value. Use select_values or execute_if.")

    def __neg__(self) -> Value:
        return 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        if _is_floating(self.llvm_value.type):
            return self._apply_intrinsic("fabs")
        return select_values(self < 0, -self, self)

    def __floor__(self) -> Value:
        return self._apply_intrinsic("floor")

    def __pow__(self, exponent: float) -> Value:
        if exponent not in (0.5, 2):
            raise ValueError(f"exponent must be 0.5 or 2, not {exponent}.")
        return self * self if exponent == 2 else self._apply_intrinsic("sqrt")

    def _apply_intrinsic(self, name: str) -> Value:
        llvm_type = self.llvm_value.type
        prefix = f"v{llvm_type.count}" if isinstance(llvm_type, ir.VectorType) else ""
        suffix = prefix + _get_element_type(llvm_type).intrinsic_name
        return _call_intrinsic(f"llvm.{name}.{suffix}", llvm_type, self.llvm_value)

    def count_set_bits(self) -> Value:
        """Return the population count of each element."""
        return self._apply_intrinsic("ctpop")

    def astype(self, dtype: DTypeLike, lane_count: int | None = None) -> Value:
        """Return the value as a float or a signed integer type. A scalar is broadcast to `lane_count`."""
        byte_count, is_float = np.dtype(dtype).itemsize, np.dtype(dtype).kind == "f"
        element = {4: _FLOAT, 8: _DOUBLE}[byte_count] if is_float else ir.IntType(8 * byte_count)
        lane_count = lane_count or getattr(self.llvm_value.type, "count", None)
        return Value(_convert_operand(self, ir.VectorType(element, lane_count) if lane_count else element))

    def pack_bits(self) -> Value:
        """Return a boolean vector as an int64 whose bit i is lane i."""
        builder = _builder.get()
        bits = builder.bitcast(self.llvm_value, ir.IntType(self.llvm_value.type.count))
        return Value(builder.zext(bits, _INT64))

    def sum_lanes(self) -> Value:
        """Return the sum of a vector whose lane count is a power of 2."""
        if not (half := self.llvm_value.type.count // 2):
            return Value(_builder.get().extract_element(self.llvm_value, _INT32(0)))
        low, high = (self.shuffle_lanes(self, range(start, start + half)) for start in (0, half))
        return (low + high).sum_lanes()

    def shuffle_lanes(self, other: Value, indices: Sequence[int]) -> Value:
        """Return the lanes `indices` of the concatenation of this vector and `other`."""
        mask = ir.Constant(ir.VectorType(_INT32, len(indices)), [_INT32(index) for index in indices])
        return Value(_builder.get().shuffle_vector(self.llvm_value, other.llvm_value, mask))


def make_zeros(dtype: DTypeLike, lane_count: int | None = None) -> Value:
    """Return a vector of zeros, or the scalar 0."""
    return Value(_INT64(0)).astype(dtype, lane_count)


def select_values(condition: Value, if_true: Any, if_false: Any) -> Value:
    """Return `if_true` in the lanes where `condition` holds, and `if_false` in the others."""
    lane_count = getattr(condition.llvm_value.type, "count", None)
    *choices, _ = _promote_operands(if_true, if_false, make_zeros(np.int32, lane_count))
    return Value(_builder.get().select(condition.llvm_value, *choices))


def _apply_elementwise(function: Callable[[Any, Any], Value]) -> Callable[[Any, Any], Any]:
    return np.frompyfunc(function, 2, 1)


compute_maximum = _apply_elementwise(lambda left, right: select_values(left > right, left, right))
compute_minimum = _apply_elementwise(lambda left, right: select_values(left < right, left, right))


def transpose_vectors(rows: list[Value]) -> list[Value]:
    """Return the columns of a square matrix whose size is a power of 2."""
    size, half = len(rows), len(rows) // 2
    low, high = (
        [lane + offset for lane in range(start, start + half) for offset in (0, size)] for start in (0, half)
    )
    for _ in range(
        half.bit_length()
    ):  # Each interleaving moves one bit of the row index to the column index.
        rows = [
            rows[row].shuffle_lanes(rows[row + half], lanes) for row in range(half) for lanes in (low, high)
        ]
    return rows


def add_carry_save(first: Value, second: Value, third: Value) -> tuple[Value, Value]:
    """Return the bitwise sum and carry of three registers."""
    if not HAS_AVX512:
        partial_sum = first ^ second
        return partial_sum ^ third, first & second | partial_sum & third
    # One instruction computes any function of three bits, but LLVM does not find these two.
    builder, words = _builder.get(), ir.VectorType(_INT64, 8)

    def apply_truth_table(truth_table: int, *registers: Value) -> Value:
        operands = (builder.bitcast(register.llvm_value, words) for register in registers)
        result = _call_intrinsic("llvm.x86.avx512.pternlog.q.512", words, *operands, _INT32(truth_table))
        return Value(builder.bitcast(result.llvm_value, first.llvm_value.type))

    total = apply_truth_table(0x96, first, second, third)
    return total, apply_truth_table(0xD4, second, third, total)


class Buffer:
    """A symbolic C-contiguous array, indexed by flat offsets. Indexing returns an int64 or a float."""

    def __init__(self, pointer: Any, element_type: Any, is_unsigned: bool) -> None:
        self._pointer, self._element_type, self._is_unsigned = pointer, element_type, is_unsigned

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self.dtype.itemsize if _is_floating(self._element_type) else self._element_type.width // 8

    @property
    def dtype(self) -> np.dtype[Any]:
        """The element type of an array of floats."""
        return np.dtype({_FLOAT: np.float32, _DOUBLE: np.float64}[self._element_type])

    def _compute_address(self, offset: Value | int, llvm_type: Any) -> Any:
        builder = _builder.get()
        address = builder.gep(self._pointer, [_convert_operand(offset, _INT64)], inbounds=True)
        return builder.bitcast(address, llvm_type.as_pointer())

    def __add__(self, offset: Value | int) -> Buffer:
        return Buffer(
            self._compute_address(offset, self._element_type), self._element_type, self._is_unsigned
        )

    def __getitem__(self, offset: Value | int) -> Value:
        builder = _builder.get()
        value = builder.load(self._compute_address(offset, self._element_type))
        if _is_floating(value.type):
            return Value(value)
        return Value(builder.zext(value, _INT64) if self._is_unsigned else builder.sext(value, _INT64))

    def __setitem__(self, offset: Value | int, value: Any) -> None:
        scalar = _convert_operand(value, self._element_type)
        _builder.get().store(scalar, self._compute_address(offset, self._element_type))

    def load_vector(self, offset: Value | int, lane_count: int) -> Value:
        """Return `lane_count` consecutive elements."""
        vector_type = ir.VectorType(self._element_type, lane_count)
        return Value(
            _builder.get().load(self._compute_address(offset, vector_type), align=1, typ=vector_type)
        )

    def store_vector(self, offset: Value | int, vector: Value) -> None:
        """Store `vector`, converted to the element type."""
        vector_type = ir.VectorType(self._element_type, vector.llvm_value.type.count)
        address = self._compute_address(offset, vector_type)
        _builder.get().store(_convert_operand(vector, vector_type), address, align=1)

    def prefetch_line(self, offset: Value | int) -> None:
        """Start to load a cache line into the second-level cache."""
        address = self._compute_address(offset, self._element_type)
        _call_intrinsic("llvm.prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(2), _INT32(1))


def match_word(row: Buffer, start: Value, row_size: Value, value: Value | int) -> Value:
    """Return a word whose bit i is set if `row[start + i]` is `value`. `row_size` is at least WORD_SIZE."""
    load_start = compute_minimum(start, row_size - WORD_SIZE)  # The last word overlaps the one before it.
    return (row.load_vector(load_start, WORD_SIZE) == value).pack_bits() >> start - load_start


class Variable:
    """A symbolic value that can be assigned inside run-time control flow."""

    def __init__(self, initial_value: Value) -> None:
        self._type = initial_value.llvm_value.type
        self._address = cgutils.alloca_once(_builder.get(), self._type)
        self.value = initial_value

    @property
    def value(self) -> Value:
        """The current value."""
        return Value(_builder.get().load(self._address))

    @value.setter
    def value(self, value: Value) -> None:
        _builder.get().store(_convert_operand(value, self._type), self._address)


def iter_range(start: Value | int, stop: Value | int, step: int = 1) -> Iterator[Value]:
    """Yield the index of a run-time loop, once. The loop's body must not `break`."""
    bounds = (_convert_operand(bound, _INT64) for bound in (start, stop, step))
    with cgutils.for_range_slice(_builder.get(), *bounds) as (index, _):
        yield Value(index)


def iter_set_bits(bits: Value) -> Iterator[Value]:
    """Yield, once, the index of a run-time loop over the set bits of an int64."""
    remaining = Variable(bits)
    for _ in iter_range(0, bits.count_set_bits()):
        current = remaining.value
        yield Value(_builder.get().cttz(current.llvm_value, ir.IntType(1)(1)))
        remaining.value = current & (current - 1)


def iter_until_false() -> Iterator[Variable]:
    """Yield, once, the condition of a run-time loop. The body is repeated if it sets the condition."""
    builder, is_repeated = _builder.get(), Variable(make_zeros(np.int32) != 0)
    body, end = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    yield is_repeated
    builder.cbranch(is_repeated.value.llvm_value, body, end)
    builder.position_at_end(end)


def execute_if(condition: Value) -> AbstractContextManager[Any]:
    """Return a context whose body is executed only if the scalar `condition` holds."""
    return _builder.get().if_then(condition.llvm_value)


def select_branch(
    condition: Value, if_true: Callable[[], Sequence[Value]], if_false: Callable[[], Sequence[Value]]
) -> list[Value]:
    """Return the values of one of two functions, of which only that chosen by the scalar `condition` runs."""
    with _builder.get().if_else(condition.llvm_value) as (true_branch, false_branch):
        with true_branch:
            variables = [Variable(value) for value in if_true()]
        with false_branch:
            for variable, value in zip(variables, if_false(), strict=True):
                variable.value = value
    return [variable.value for variable in variables]


def _wrap_argument(context: Any, numba_type: Any, value: Any) -> Any:
    builder = _builder.get()
    if isinstance(numba_type, types.Array):
        if numba_type.layout != "C":
            raise TypeError(f"A vector function requires C-contiguous arrays, not {numba_type}.")
        pointer = context.make_array(numba_type)(context, builder, value).data
        is_unsigned = not getattr(numba_type.dtype, "signed", False)
        return Buffer(pointer, context.get_data_type(numba_type.dtype), is_unsigned)
    if isinstance(numba_type, types.BaseTuple):
        tuple_type: Any = numba_type
        fields = zip(tuple_type, cgutils.unpack_tuple(builder, value), strict=True)
        wrapped = [_wrap_argument(context, *field) for field in fields]
        return (
            tuple_type.instance_class(*wrapped) if isinstance(numba_type, types.BaseNamedTuple) else wrapped
        )
    if isinstance(numba_type, types.BooleanLiteral):
        return numba_type.literal_value
    if isinstance(numba_type, types.Boolean):
        return Value(value)
    target = types.float32 if isinstance(numba_type, types.Float) else types.int64
    return Value(context.cast(builder, value, numba_type, target))


def compile_vector_function(function: Callable[..., None]) -> Any:
    """Make `function` callable from Numba kernels, into which it is inlined.

    It receives arrays as `Buffer`, numbers as `Value`, boolean constants as `bool`, and tuples of those.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _builder.set(builder)
        function(*_wrap_argument(context, signature.args[0], arguments[0]))
        return context.get_dummy_value()

    def resolve_types(typing_context: Any, *argument_types: Any) -> Any:
        return types.void(types.StarArgTuple.from_types(argument_types)), generate_code

    return extending.intrinsic(prefer_literal=True)(resolve_types)


@compile_vector_function
def prefetch_range(array: Buffer, start: Value, size: Value) -> None:
    """Start to load `size` elements of `array`, from the flat offset `start`."""
    for offset in iter_range(start, start + size, CACHE_LINE_BYTES // array.itemsize):
        array.prefetch_line(offset)

"""Numbers that write LLVM code when Python computes with them: one lane, or a vector of lanes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_cast, models, register_model

from .halves import Half, working
from .host import LANES
from .numba_compat import Conversion, cgutils

I32 = ir.IntType(32)


class Vector(types.Type):
    """The Numba type of `LANES` numbers held in registers."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"vector({dtype})")

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if self.unify(context, other) == self else None

    def unify(self, context: Any, other: Any) -> Any:
        """Let an accumulator start as a plain number: ``total = 0.0``, then ``total += x[j]``."""
        if isinstance(other, Vector):
            return Vector(_wider(self.dtype, other.dtype))
        return self if isinstance(other, types.Number | types.Boolean | Half) else None


def llvm_type(dtype: Any, vector: bool = False) -> Any:
    if isinstance(dtype, types.Float):
        lane = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
    else:
        lane = ir.IntType(1 if dtype == types.boolean else dtype.bitwidth)
    return ir.VectorType(lane, LANES) if vector else lane


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, typ: Vector) -> None:
        super().__init__(manager, typ, llvm_type(typ.dtype, vector=True))


@lower_cast(types.Number, Vector)
@lower_cast(types.Boolean, Vector)
@lower_cast(Half, Vector)
@lower_cast(Vector, Vector)
def _cast_to_vector(context: Any, builder: Any, source: Any, target: Vector, value: Any) -> Any:
    return Value.of(builder, source, value).astype(target.dtype).broadcast().llvm


@lower_cast(Half, types.Number)
@lower_cast(Half, Half)
@lower_cast(types.Number, Half)
def _cast_half(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return Value.of(builder, source, value).astype(target).llvm


def _rank(dtype: Any) -> tuple[int, int]:
    kind = 2 if isinstance(dtype, types.Float) else int(isinstance(dtype, types.Integer))
    return kind, getattr(dtype, "bitwidth", 1)


def _wider(a: Any, b: Any) -> Any:
    return max(a, b, key=_rank)


def _arithmetic(on_floats: str | None, on_integers: str | None) -> tuple[Any, Any]:
    """An operator and its reflection, from the names of the IRBuilder methods."""

    def apply(*operands: Any) -> Value:
        a, b = unify(*operands)
        name = on_floats if a.is_float else on_integers
        if name is None:
            raise TypeError(f"this operator does not apply to {a.dtype}")
        flags = {"flags": ("contract",)} if a.is_float else {}
        return a.holding(getattr(a.builder, name)(a.llvm, b.llvm, **flags))

    return apply, lambda a, b: apply(b, a)


def _comparison(symbol: str) -> Callable[[Any, Any], Any]:
    def compare(*operands: Any) -> Value:
        a, b = unify(*operands)
        if a.is_float:
            method = a.builder.fcmp_unordered if symbol == "!=" else a.builder.fcmp_ordered
        else:
            method = a.builder.icmp_signed if a.is_signed else a.builder.icmp_unsigned
        return Value(a.builder, types.boolean, method(symbol, a.llvm, b.llvm))

    return compare


class Value:
    """A run-time number inside a formula. Python constants that meet it take its dtype."""

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to the operators here

    def __init__(self, builder: Any, dtype: Any, llvm: Any) -> None:
        self.builder, self.dtype, self.llvm = builder, dtype, llvm

    @staticmethod
    def of(builder: Any, typ: Any, llvm: Any) -> Value:
        """Wrap a value of the Numba type `typ`. A half-precision one becomes float32."""
        if isinstance(typ, Half):
            return Value(builder, typ, llvm).astype(working(typ))
        return Value(builder, typ.dtype if isinstance(typ, Vector) else types.unliteral(typ), llvm)

    @property
    def numba_type(self) -> Any:
        return Vector(self.dtype) if self.is_vector else self.dtype

    @property
    def is_vector(self) -> bool:
        return isinstance(self.llvm.type, ir.VectorType)

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)

    @property
    def is_signed(self) -> bool:
        return bool(getattr(self.dtype, "signed", False))

    @property
    def is_single(self) -> bool:
        """Whether this is float32, for choosing coefficients and thresholds."""
        return bool(self.dtype == types.float32)

    @property
    def on_gpu(self) -> bool:
        return bool(self.builder.module.triple.startswith("nvptx"))

    def holding(self, llvm: Any) -> Value:
        return Value(self.builder, self.dtype, llvm)

    def constant(self, number: Any) -> Value:
        """`number` with this value's dtype and lanes."""
        if self.is_single:
            with np.errstate(over="ignore"):
                number = np.float32(number)
        lane = llvm_type(self.dtype)(float(number) if self.is_float else int(number))
        return self.holding(self.llvm.type([lane] * LANES) if self.is_vector else lane)

    def broadcast(self) -> Value:
        """A vector with this value in every lane."""
        if self.is_vector:
            return self
        blank = llvm_type(self.dtype, vector=True)(ir.Undefined)
        first = self.builder.insert_element(blank, self.llvm, I32(0))
        return self.holding(self.builder.shuffle_vector(first, blank, ir.VectorType(I32, LANES)(None)))

    def astype(self, dtype: Any) -> Value:
        """Convert as C does. A float must be within the range of an integer `dtype`."""
        if dtype == self.dtype:
            return self
        if isinstance(self.dtype, Half):
            return self.dtype.widen(self.view(types.uint16)).astype(dtype)
        if isinstance(dtype, Half):
            return dtype.narrow(self if self.is_float else self.astype(types.float32)).view(dtype)
        if dtype == types.boolean:
            return self != 0
        grows = _rank(dtype)[1] - _rank(self.dtype)[1]
        if isinstance(dtype, types.Float):
            from_integer = "sitofp" if self.is_signed else "uitofp"
            name = ("fpext" if grows > 0 else "fptrunc") if self.is_float else from_integer
        elif self.is_float:
            name = "fptosi" if dtype.signed else "fptoui"
        else:
            name = "trunc" if grows <= 0 else "sext" if self.is_signed else "zext"
        converted = getattr(self.builder, name)(self.llvm, llvm_type(dtype, self.is_vector))
        return Value(self.builder, dtype, converted)

    def view(self, dtype: Any) -> Value:
        """The same bits as another dtype of the same width."""
        return Value(self.builder, dtype, self.builder.bitcast(self.llvm, llvm_type(dtype, self.is_vector)))

    def call(self, name: str, *others: Value) -> Value:
        """Apply C's function `name`, whose operands and result all have this float type."""
        if self.on_gpu:  # NVVM takes few of LLVM's intrinsics, but inlines all of libdevice
            symbol = f"__nv_{name}" + "f" * self.is_single
        else:
            symbol = f"llvm.{name}." + f"v{LANES}" * self.is_vector + f"f{self.dtype.bitwidth}"
        operands = [self.llvm, *(other.llvm for other in others)]
        return self.holding(call(self.builder, symbol, self.llvm.type, operands))

    __add__, __radd__ = _arithmetic("fadd", "add")
    __sub__, __rsub__ = _arithmetic("fsub", "sub")
    __mul__, __rmul__ = _arithmetic("fmul", "mul")
    __truediv__, __rtruediv__ = _arithmetic("fdiv", None)
    __and__, __rand__ = _arithmetic(None, "and_")
    __or__, __ror__ = _arithmetic(None, "or_")
    __xor__, __rxor__ = _arithmetic(None, "xor")
    __floordiv__, __rfloordiv__ = _arithmetic(None, "udiv")  # of numbers that are not negative
    __lshift__, __rlshift__ = _arithmetic(None, "shl")
    __lt__, __le__, __gt__, __ge__ = (_comparison(symbol) for symbol in ("<", "<=", ">", ">="))
    __eq__: Any = _comparison("==")
    __ne__: Any = _comparison("!=")

    def __rshift__(self, bits: Any) -> Value:
        a, b = unify(self, bits)
        return a.holding((a.builder.ashr if a.is_signed else a.builder.lshr)(a.llvm, b.llvm))

    def __rrshift__(self, number: int) -> Value:
        return self.constant(number) >> self

    def __neg__(self) -> Value:
        # NVVM's dialect of LLVM has no fneg; both compilers recognise this spelling.
        return -0.0 - self if self.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ (1 if self.dtype == types.boolean else -1)

    def __abs__(self) -> Value:
        if self.is_float:
            return self.call("fabs")
        return self.holding(self.builder.select((self < 0).llvm, (-self).llvm, self.llvm))

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a run-time value: use select(), & and |")


def unify(*operands: Any) -> list[Value]:
    """The operands with one dtype and one lane count. A scalar yields to a vector of its kind."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    vector = any(value.is_vector for value in values)
    leader = max(values, key=lambda v: (_rank(v.dtype)[0], v.is_vector, _rank(v.dtype)[1]))
    if not leader.is_float and any(isinstance(operand, float) for operand in operands):
        raise TypeError("cast an integer or boolean to a float before it meets a float constant")

    def convert(value: Value) -> Value:
        value = value.astype(leader.dtype)
        return value.broadcast() if vector else value

    model = convert(leader)
    return [convert(item) if isinstance(item, Value) else model.constant(item) for item in operands]


def call(builder: Any, name: str, result: Any, operands: list[Any]) -> Any:
    """Call the external function or LLVM intrinsic `name`."""
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    if function.function_type != signature:  # Numba declared it first, with other pointer types
        function = builder.bitcast(function, signature.as_pointer())
    return builder.call(function, operands)

"""A rare call of the C library in scalar code, written so that LLVM can still vectorise the loop around it.

LLVM would turn a plain branch into a select, and then make the call for every element. So the branch goes
in a function of its own, which names a variant of itself for each vector width.
"""

from typing import Any

from llvmlite import ir

from .._compiler.value import Value, call

_WIDTHS = 2, 4, 8, 16


def beyond(limit: float, name: str, x: Value, usual: Value) -> Value:
    """C's function `name` of the scalar `x` if ``|x| > limit``, else `usual`."""
    module, symbol = x.builder.module, f"numbaops_{name}_beyond_f{x.dtype.bitwidth}"
    if symbol not in module.globals:
        scalar = _define(module, symbol, x, 1, name, limit)
        vectors = {width: _define(module, f"{symbol}_v{width}", x, width, name, limit) for width in _WIDTHS}
        variants = [f"_ZGV_LLVM_N{width}vv_{symbol}({vector.name})" for width, vector in vectors.items()]
        set.add(scalar.attributes, f'"vector-function-abi-variant"="{",".join(variants)}"')
    return x.holding(x.builder.call(module.globals[symbol], [x.llvm, usual.llvm]))


def _define(module: Any, symbol: str, model: Value, width: int, name: str, limit: float) -> Any:
    lane, bits = model.llvm.type, model.dtype.bitwidth
    typ, suffix = (ir.VectorType(lane, width), f"v{width}f{bits}") if width > 1 else (lane, f"f{bits}")
    function = ir.Function(module, ir.FunctionType(typ, [typ, typ]), symbol)
    function.linkage = "weak_odr"  # a variant has no caller until the vectoriser runs
    for attribute in "noinline", "nounwind", "readnone", "willreturn":
        set.add(function.attributes, attribute)
    builder, (x, usual) = ir.IRBuilder(function.append_basic_block()), function.args
    bound = typ([lane(limit)] * width) if width > 1 else lane(limit)
    huge = builder.fcmp_ordered(">", call(builder, f"llvm.fabs.{suffix}", typ, [x]), bound)
    packed = builder.bitcast(huge, ir.IntType(width))
    with builder.if_then(builder.icmp_unsigned("!=", packed, packed.type(0)), likely=False):
        builder.ret(builder.select(huge, call(builder, f"llvm.{name}.{suffix}", typ, [x]), usual))
    builder.ret(usual)
    return function

"""A loop of vector FMAs that touches no memory."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_FEATURES = binding.get_host_cpu_features()
_LANES = 16 if _FEATURES.get("avx512f") else 8 if _FEATURES.get("avx") else 4
# Enough independent chains to hide the FMA's latency, and few enough to stay in registers.
_CHAINS = 12 if _LANES == 8 else 24
FLOPS_PER_ROUND = 2 * _LANES * _CHAINS


@intrinsic
def fma_rounds(typing_context: Any, rounds: Any, factor: Any) -> Any:
    """Run `rounds` rounds of FMAs, and return a value that depends on every one."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        vector = ir.VectorType(ir.FloatType(), _LANES)
        fma = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{_LANES}f32"
        )
        lanes = [ir.IntType(32)(lane) for lane in range(_LANES)]
        half, addend = vector([0.5] * _LANES), vector([1.0] * _LANES)
        addend = builder.insert_element(addend, args[1], lanes[0])
        chains = [cgutils.alloca_once_value(builder, vector([float(i)] * _LANES)) for i in range(_CHAINS)]
        with cgutils.for_range(builder, args[0]):
            for chain in chains:
                builder.store(builder.call(fma, [builder.load(chain), half, addend]), chain)
        total = ir.FloatType()(0.0)
        for chain in chains:
            for lane in lanes:
                total = builder.fadd(total, builder.extract_element(builder.load(chain), lane))
        return total

    return types.float32(types.intp, types.float32), codegen

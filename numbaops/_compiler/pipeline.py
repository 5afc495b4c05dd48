"""Numba's nopython pipeline, with two changes that kernels and fronts rely on."""

import operator
from typing import Any

from numba import types

from .numba_compat import (
    FunctionPass,
    NopythonTypeInference,
    RewriteSemanticConstants,
    compiler,
    get_definition,
    guard,
    numba_ir,
    refresh_definitions,
    register_pass,
)


@register_pass(mutates_CFG=False, analysis_only=False)
class _ResolveNoneTests(FunctionPass):
    """Make ``parameter is None`` a constant, so that the dead branch is pruned.

    Numba does so only where the parameter is None. Otherwise it keeps both branches, and
    ``None if x is None else x`` has an optional type.
    """

    _name = "numbaops_none_tests"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        function = state.func_ir
        for block in function.blocks.values():
            for assignment in block.find_insts(numba_ir.Assign):
                test = assignment.value
                if not (
                    isinstance(test, numba_ir.Expr)
                    and test.op == "binop"
                    and test.fn in (operator.is_, operator.is_not)
                ):
                    continue
                left, right = (guard(get_definition, function, side) for side in (test.lhs, test.rhs))
                if (
                    isinstance(left, numba_ir.Arg)
                    and isinstance(right, numba_ir.Const)
                    and right.value is None
                ):
                    typ = state.args[left.index]
                    if not isinstance(typ, types.Optional):
                        absent = typ.value is None if isinstance(typ, types.Omitted) else typ == types.none
                        assignment.value = numba_ir.Const(test.fn(absent, True), test.loc)
        refresh_definitions(function)
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _InferTypes(NopythonTypeInference):
    """Type inference that lets a function without reference counting return a view of an array.

    Numba forbids that. It is safe here, because the caller keeps a kernel's arrays alive.
    """

    _name = "numbaops_type_inference"

    def run_pass(self, state: Any) -> bool:
        context, state.targetctx = state.targetctx, state.targetctx.subtarget(enable_nrt=True)
        try:
            return bool(super().run_pass(state))
        finally:
            state.targetctx = context


class Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [
            (_InferTypes if step is NopythonTypeInference else step, name) for step, name in manager.passes
        ]
        manager.add_pass_after(_ResolveNoneTests, RewriteSemanticConstants)
        manager.finalize()
        return [manager]

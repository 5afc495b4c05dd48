"""A call of a public function from a user's ``@njit`` code: the same front, compiled."""

import inspect
import itertools
from typing import Any

import numpy as np
from numba import types
from numba.extending import lower_getattr

from .._compiler.errors import Rejected, emit_op_name, fail
from .._compiler.extend import Resolved
from .._compiler.float_mode import emit_in_default_mode
from .._compiler.inline import inline, lower
from .._compiler.numba_compat import as_dtype, call_without_inlining, cgutils, errors, templates
from .._compiler.static import Constant, Static, type_of, value_of
from . import compiled_arrays, kinds
from .kinds import ArrayKind
from .packed import DATA, SHAPE, PackedType, packed_parameter, refuse


def resolve(function: Any, *given: Any) -> Resolved:
    """Compile `function`, a `Function`, for arguments of the `given` types."""
    if any(isinstance(typ, PackedType) for typ in given):
        return _resolve_packed(function, dict(zip(function.kinds, given)))
    try:
        if function.variant and _chooses_variant(function, dict(zip(function.kinds, given))):
            return resolve(function.variant.function, *given)
        compiled = lower(_wrapper(function, dict(zip(function.kinds, given))), given, nrt=True)
    except Rejected as rejected:
        raise rejected.named(function.name) from None

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        context.add_linking_libs([compiled.library])
        status, result = emit_in_default_mode(
            builder, lambda: call_without_inlining(context, builder, compiled, values)
        )
        with cgutils.if_unlikely(builder, status.is_error):
            emit_op_name(context, builder, function.name)
            context.call_conv.return_status_propagate(builder, status)
        return result

    return compiled.signature.return_type, emit


def _chooses_variant(function: Any, given: dict[str, Any]) -> bool:
    def chooses(key: str) -> bool:
        if not function.kinds[key].static:
            return isinstance(given[key], types.Array | types.List | types.UniTuple)
        try:
            return bool(value_of(given[key]))
        except LookupError:
            raise _literal_request(function, key) from None

    return any(map(chooses, function.variant.options))


def _resolve_packed(function: Any, given: dict[str, Any]) -> Resolved:
    name = packed_parameter(function)
    for other, typ in given.items():
        if other != name and isinstance(typ, PackedType):
            raise refuse(function, other)
    expanded = given | {name: DATA, "format": Static(given[name].format), "shape": SHAPE}
    result, emit = resolve(function.packed, *[expanded[key] for key in function.packed.kinds])  # type: ignore[misc]

    def emit_expanded(context: Any, builder: Any, values: list[Any]) -> Any:
        named = dict(zip(given, values))
        data, shape = (builder.extract_value(named[name], member) for member in range(2))
        named |= {name: data, "format": context.get_dummy_value(), "shape": shape}
        return emit(context, builder, [named[key] for key in function.packed.kinds])

    return result, emit_expanded


@templates.infer_getattr
class _OpAttributes(templates.AttributeTemplate):
    key = types.Function

    def resolve_backward(self, typ: Any) -> Any:
        backward = getattr(typ.typing_key, "backward", None)
        return backward and type_of(backward)


lower_getattr(types.Function, "backward")(lambda context, *_: context.get_dummy_value())


def _wrapper(function: Any, given: dict[str, Any]) -> Any:
    """A Python function that converts arguments of these types, calls the front and delivers."""
    scope: dict[str, Any] = {**vars(compiled_arrays), "front": inlined(function.front)}
    scope["common"] = _common_dtype(function, given)
    lines = []
    for key, kind in function.kinds.items():
        typ = given[key]
        if typ == types.none or (isinstance(typ, types.Omitted) and typ.value is None):
            if not kind.optional and key in function.arrays:
                fail(TypeError, "{} must be an array, not None", key)
            source = "None"
        elif key in function.arrays:
            is_default = isinstance(typ, types.Omitted)  # Numba makes it a constant
            source = _array_source(key, kind, types.float64 if is_default else typ)
        elif kind is kinds.OUT:
            continue
        else:
            source = _option_source(function, key, typ, scope)
        lines.append(f"{key}_ = {source}")
    updated = [key for key, kind in function.arrays.items() if kind.in_place]
    for target in updated:
        lines += [f"{key}_ = apart({key}_, {target}_)" for key in function.arrays if key not in updated]
    has_out = function.has_out and isinstance(given["out"], types.Array | types.BaseTuple)
    written = _arrays_in({key: given[key] for key in [*updated, *["out"] * has_out]})
    lines += [f"check_disjoint({a}, {b})" for a, b in itertools.combinations(written, 2)]
    if has_out:
        inputs = "".join(f"{key}_, " for key in function.kinds if key in (*function.arrays, "saved"))
        lines.append(f"out_ = stage(out, ({inputs}))")
    lines.append(f"results{', kept' * function.saves} = front({', '.join(f'{key}_' for key in given)})")
    lines += [f"deliver({key}_, {key})" for key in updated]
    lines.append(f"return deliver(results, {'out' if has_out else None}){', kept' * function.keeps}")
    exec("\n    ".join([f"def {function.name}_call({', '.join(given)}):", *lines]), scope)
    return scope[f"{function.name}_call"]


def _arrays_in(given: dict[str, Any]) -> list[str]:
    """The source of each array among these arguments, which may be tuples."""
    sources = []
    for key, typ in given.items():
        if isinstance(typ, types.BaseTuple):
            sources += _arrays_in({f"{key}[{index}]": item for index, item in enumerate(typ)})
        elif isinstance(typ, types.Array):
            sources.append(key)
    return sources


_fronts: set[Any] = set()


def inlined(front: Any) -> Any:
    """Register `front` with Numba on first use, which keeps it off the cost of the import."""
    if front not in _fronts:
        _fronts.add(inline(front))
    return front


def _element(typ: Any) -> Any:
    while isinstance(typ, types.Array | types.List | types.UniTuple):
        typ = typ.dtype
    return types.unliteral(typ)


def _common_dtype(function: Any, given: dict[str, Any]) -> Any:
    """float32 if all data is. A float64 or integer *scalar* is weak here, since a literal is one."""
    updated = any(kind.in_place for kind in function.arrays.values())
    data = []
    for key, kind in function.arrays.items():
        for typ in given[key] if kind.several and isinstance(given[key], types.BaseTuple) else [given[key]]:
            counts = kind.holds == "floats" or (
                kind.holds == "targets" and isinstance(_element(typ), types.Float)
            )
            strong = isinstance(typ, types.Array | types.List | types.UniTuple) or typ == types.float32
            if counts and strong and kind.in_place == updated:
                data.append(_element(typ))
    return np.float32 if set(data) == {types.float32} else np.float64


def _array_source(key: str, kind: ArrayKind, typ: Any) -> str:
    if kind.holds == "group":
        return key
    if kind.holds == "place":
        return "None"  # compiled code runs on the host
    if kind.several:
        if not isinstance(typ, types.BaseTuple):
            fail(TypeError, "{} must be a tuple with one entry per result, not {}", key, typ)
        return f"({''.join(f'clean({key}[{index}], common), ' for index in range(len(typ)))})"
    element = _element(typ)
    if not isinstance(element, types.Float | types.Integer | types.Boolean):
        fail(TypeError, "{} has dtype {}, but must hold real numbers", key, element)
    if kind.in_place and not (isinstance(element, types.Float) and getattr(typ, "mutable", False)):
        fail(TypeError, "{} is updated in place, so it must be a writable array of floats, not {}", key, typ)
    if kind.holds == "indices" and not isinstance(element, types.Integer):
        fail(TypeError, "{} must hold integers, not {}", key, element)
    is_data = kind.holds == "floats" or (kind.holds == "targets" and isinstance(element, types.Float))
    dtype = "common" if is_data else f"np.{kind.dtype.replace('bool', 'bool_')}"
    return f"{'clean' if kind.contiguous else 'clean_strided'}({key}, {dtype})"


def _option_source(function: Any, key: str, typ: Any, scope: dict[str, Any]) -> str:
    kind = function.kinds[key]
    try:
        value = as_dtype(typ.dtype) if isinstance(typ, types.DTypeSpec) else value_of(typ)
    except LookupError:
        pass
    else:
        converted = kind.convert(key, value)
        scope[f"{key}_value"] = (
            Constant(converted) if kind.static or isinstance(converted, str) else converted
        )
        return f"{key}_value"
    if kind.static or isinstance(typ, types.UnicodeType):
        raise _literal_request(function, key)
    if kind.convert in (kinds.INTEGER.convert, kinds.REAL.convert, kinds.TRUTH.convert):
        return _number_source(key, kind.convert, key, typ)
    if not kind.listed:
        return key
    items = (
        [(f"{key}[{i}]", item) for i, item in enumerate(typ)]
        if isinstance(typ, types.BaseTuple)
        else [(key, typ)]
    )
    if kind.listed == "pair":
        kinds.PAIR.convert(key, (1,) * len(items))
        items = [items[0], items[-1]]
    convert = kinds.REAL.convert if kind.listed == "reals" else kinds.INTEGER.convert
    return f"({''.join(_number_source(key, convert, *item) + ', ' for item in items)})"


def _number_source(key: str, convert: Any, source: str, typ: Any) -> str:
    real = convert is kinds.REAL.convert
    if not isinstance(
        typ, (types.Integer, types.Boolean, types.Float) if real else (types.Integer, types.Boolean)
    ):
        fail(TypeError, "{} must be {}, not {}", key, "a real number" if real else "an integer", typ)
    return f"np.{'float64' if real else 'bool_' if convert is kinds.TRUTH.convert else 'int64'}({source})"


def _literal_request(function: Any, key: str) -> Exception:
    """Ask Numba to compile the caller again for this argument's value, as `numba.literally` does."""

    def fold(args: Any, keywords: Any) -> tuple[Any, ...]:
        bound = inspect.signature(function.front).bind(*args, **dict(keywords))
        return tuple(bound.arguments.get(name) for name in function.kinds)

    return errors.ForceLiteralArg({list(function.kinds).index(key)}, fold_arguments=fold)

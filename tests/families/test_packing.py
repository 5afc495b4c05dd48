import copy
import pickle
from pathlib import Path

import ml_dtypes
import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import numbaops as nb
from numbaops import reference
from numbaops.testing import assert_close

from ..cases import integers, normal
from ..contracts import assert_same_bits
from ..core import scripts

pytestmark = pytest.mark.xdist_group("packing")

FORMATS = "float32", "float16", "bfloat16", "int8", "int4"
STORED = Path(__file__).with_name("packed_weights_1.pickle")
"""``{format: pack(stored_weight(), format)}``, in format version 1."""

every_format = pytest.mark.parametrize("format", FORMATS)


def stored_weight():
    return np.float32(np.arange(3 * 40).reshape(3, 40) * 37 % 101 - 50) / 16


def single(*shape, seed=0):
    return normal(*shape, seed=seed).astype(np.float32)


def by_blocks(x, rounded):
    """``rounded(blocks)`` for the blocks of 32 along the last axis of a matrix."""
    padded = np.pad(x, [(0, 0), (0, -x.shape[1] % 32)])
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.nan_to_num(rounded(padded.reshape(-1, 32))).reshape(padded.shape)[:, : x.shape[1]]


def as_stored(weight, format):
    def int8(blocks):
        scale = np.abs(blocks).max(1, keepdims=True) / 127
        levels = np.float64(blocks * (1 / scale))
        return np.float16(scale) * np.float32(np.trunc(levels + np.copysign(0.5, levels)))

    def int4(blocks):
        scale = np.take_along_axis(blocks, np.abs(blocks).argmax(1, keepdims=True), 1) / -8
        return np.float16(scale) * (np.minimum(np.floor(blocks * (1 / scale) + 8.5), 15) - 8)

    if format.startswith("int"):
        return by_blocks(weight, {"int8": int8, "int4": int4}[format])
    return np.float32(weight.astype(format))


def as_multiplied(x, format):
    """The activations that a product uses."""

    def levels(blocks):
        factor = 127 / np.abs(blocks).max(1, keepdims=True)
        return np.rint(np.float64(blocks) * factor) / factor

    return by_blocks(x, levels) if format.startswith("int") else x


@pytest.fixture(params=["cpu", "cuda"])
def place(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return nb.to_device if request.param == "cuda" else lambda x: x


@every_format
def test_every_function_of_a_packed_weight_agrees_with_its_values(place, format):
    weight, x, bias, grad = single(70, 45), single(9, 45), single(70), single(9, 70)
    weight[3] = 0
    packed, stored = nb.pack(place(weight), format), as_stored(weight, format)
    assert (packed.shape, packed.format) == ((70, 45), format)
    assert_array_equal(nb.to_numpy(nb.unpack(packed)), stored)
    assert_array_equal(nb.to_numpy(nb.embedding(place(np.array([[69, 0]])), packed)), stored[[[69, 0]]])
    assert_close(
        nb.linear(place(x), packed, place(bias)), reference.linear(as_multiplied(x, format), stored, bias)
    )
    assert_close(
        nb.linear_backward(place(grad), place(x), packed, place(bias)), (grad @ stored, None, grad.sum(0))
    )
    assert_close(nb.linear_backward_input(place(grad), place(x), packed), grad @ stored)
    assert_array_equal(nb.unpack(pickle.loads(pickle.dumps(packed))), stored)


@pytest.mark.quick
@every_format
def test_products_over_several_passes_blocks_and_threads(format):
    weight, x = single(200, 1100), single(205, 1100)
    packed = nb.pack(weight, format)
    assert_close(nb.linear(x, packed), np.float64(as_multiplied(x, format)) @ as_stored(weight, format).T)
    assert packed.nbytes == 256 * {"float32": 4400, "int8": 35 * 34, "int4": 35 * 18}.get(format, 2200)


@pytest.mark.parametrize("format", ["bfloat16", "int4"])
def test_float64_and_float16_rows_keep_their_dtype(format):
    packed, x = nb.pack(single(5, 70), format), normal(3, 70)
    assert_close(nb.linear(x, packed), as_multiplied(x, format) @ nb.unpack(packed).T)
    half = np.float16(x)
    assert_same_bits(nb.linear(half, packed), np.float16(nb.linear(np.float32(half), packed)))


def test_the_gradient_of_a_tall_weight_is_summed_over_its_parts():
    packed, grad = nb.pack(single(5000, 520), "int8"), single(3, 5000)
    assert_close(nb.linear_backward_input(grad, single(3, 520), packed), np.float64(grad) @ nb.unpack(packed))


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_the_fused_loss_takes_a_packed_weight(place, reduction):
    packed, x, bias, target = (
        nb.pack(single(70, 45), "bfloat16"),
        single(6, 45),
        single(70),
        integers(6, high=70),
    )
    loss, pullback = nb.vjp(nb.linear_cross_entropy, x, nb.unpack(packed), bias, target, reduction=reduction)
    dx, _, dbias = pullback(grad := np.ones_like(np.asarray(loss)))
    arguments = place(x), place(packed), place(bias), place(target), -100, reduction
    assert_close(nb.linear_cross_entropy(*arguments), loss)
    assert_close(nb.linear_cross_entropy_backward(place(grad), *arguments), (dx, None, dbias))
    assert_close(nb.vjp(nb.linear_cross_entropy, *arguments)[1](place(grad)), (dx, None, dbias))


@pytest.mark.parametrize("shape", [(0, 5), (3, 0)])
@pytest.mark.parametrize("format", ["float32", "int4"])
def test_empty_weights_and_rows(place, format, shape):
    packed, bias = nb.pack(place(np.ones(shape, np.float32)), format), single(shape[0])
    for rows in 0, 2:
        x = place(single(rows, shape[1]))
        assert_close(y := nb.linear(x, packed, place(bias)), np.tile(bias, (rows, 1)))
        assert_close(nb.linear_backward_input(y, x, packed), np.zeros(x.shape))
    assert pickle.loads(pickle.dumps(packed)).shape == shape


def test_a_row_that_is_not_finite_spoils_only_its_own_results():
    x = np.float32([[np.nan, 1], [1, np.inf], [0, 0], [3e38, 0], [1e-30, 0]])
    y = nb.linear(x, nb.pack([[0.5, 0.5]], "int4"))[:, 0]
    assert not np.isfinite(y[:2]).any()
    np.testing.assert_allclose(y[2:], [0, 1.5e38, 0.5e-30], 1e-6)


def test_the_default_format_is_the_weights_own():
    dtypes = np.float16, ml_dtypes.bfloat16, np.float32, np.float64, np.int32
    assert [nb.pack(np.ones((1, 2), dtype)).format for dtype in dtypes] == [
        "float16",
        "bfloat16",
        *["float32"] * 3,
    ]
    assert nb.pack(nb.pack([[1.0]], "int8"), "float16").format == "float16"


@pytest.mark.parametrize(
    ("weight", "format", "pattern"),
    [
        ([[1.0, np.nan]], "int8", "not finite"),
        ([[-np.inf]], "int4", "not finite"),
        ([[1e7]], "int8", "scale overflows float16"),
        ([[6e5]], "int4", "scale overflows float16"),
        ([[7e4]], "float16", "too large"),
        ([[1e300]], "float32", "too large"),
        ([1.0], None, r"\(out, in\)"),
        ([[1.0]], "int2", "format must be one of"),
        (np.zeros((1, 35), np.uint8), "int8", "rows of 35 bytes"),
        (np.full((1, 34), 255, np.uint8), "int8", "scale is not finite"),
        (np.full((1, 36), 17, np.uint8), None, "give their format"),
    ],
)
def test_what_cannot_be_stored_is_refused(weight, format, pattern):
    with pytest.raises(ValueError, match=f"^pack: .*{pattern}"):
        nb.pack(weight, format)


def test_misuse_is_refused_by_name():
    packed, x = nb.pack(single(3, 4)), single(2, 4)
    for call, error, pattern in [
        (lambda: nb.matmul(x, packed), TypeError, "matmul: b is a PackedWeight, but must be an array"),
        (lambda: nb.linear(packed, x), TypeError, "linear: x is a PackedWeight"),
        (
            lambda: nb.linear_backward_weight(x, x, packed),
            TypeError,
            "weight is a PackedWeight, which has no gr",
        ),
        (lambda: nb.linear(x.T, packed), ValueError, "linear: x has shape .* needs a last axis of 4"),
        (lambda: nb.embedding([3], packed), IndexError, "embedding: ids holds 3"),
        (lambda: nb.unpack(x), TypeError, "unpack: packed must be a PackedWeight"),
        (lambda: nb.grad(lambda w: nb.linear(x, w).sum())(packed), TypeError, "only floats have gradients"),
        (lambda: np.asarray(packed), TypeError, "unpack it"),
    ]:
        with pytest.raises(error, match=pattern):
            call()


@pytest.mark.parametrize(("format", "kind"), [("int8", "Q8_0"), ("int4", "Q4_0"), ("bfloat16", "BF16")])
def test_the_blocks_are_those_of_gguf(format, kind, tmp_path):
    gguf = pytest.importorskip("gguf")
    kind, weight = gguf.GGMLQuantizationType[kind], single(70, 576)
    weight[0], weight[1], weight[2] = 0, np.arange(576) % 32 - 15.5, np.arange(576) % 32 * 8.5 - 127
    blocks = gguf.quantize(weight, kind)
    assert nb.pack(weight, format).__getstate__()["rows"] == blocks.tobytes()

    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama")
    writer.add_tensor("weight", blocks, raw_dtype=kind)
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file()
    writer.close()
    data = gguf.GGUFReader(tmp_path / "model.gguf").tensors[0].data
    for named in {format, None if format.startswith("int") else format}:
        assert_array_equal(nb.unpack(nb.pack(data, named)), gguf.dequantize(blocks, kind))


def test_weights_stored_in_version_1_load():
    for format, packed in pickle.loads(STORED.read_bytes()).items():
        assert packed.format == format
        assert_array_equal(nb.unpack(packed), as_stored(stored_weight(), format))
        assert_array_equal(nb.unpack(copy.copy(packed)), nb.unpack(copy.deepcopy(packed)))


def test_a_later_version_is_refused():
    state = nb.pack([[1.0]]).__getstate__() | {"version": 2}
    with pytest.raises(ValueError, match="version 2, which needs a newer numbaops"):
        object.__new__(nb.PackedWeight).__setstate__(state)


def test_stored_weights_multiply_alike_on_another_processor_and_compile_once():
    source = f"""
        import pickle
        from numbaops._compiler.native import Compiled
        built, build = [], Compiled.build
        Compiled.build = lambda *args: built.append(1) or build(*args)
        weights, x = pickle.load(open({str(STORED)!r}, "rb")), np.float32({single(7, 40).tolist()})
        found = [nb.linear(x, weights[name]).tolist() for name in ("float16", "int8", "int4")]
        print((found, bool(built)))
    """
    weights = pickle.loads(STORED.read_bytes())
    expected = [nb.linear(single(7, 40), weights[name]) for name in ("float16", "int8", "int4")]
    features = numba.core.codegen.get_host_cpu_features().split(",")
    older = ",".join(name for name in features if name in "+avx +avx2 +fma +f16c +ssse3".split())
    for name, own in [("generic", ""), *[("haswell", older)] * ("+avx2" in features)]:
        found, _ = eval(scripts.run(source, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=own))
        assert_close(list(map(np.float32, found)), expected)
    assert scripts.run(source, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=own).endswith("False)")


def network(x, ids, first, second, bias):
    hidden = nb.tanh(nb.linear(x + nb.embedding(ids, first), first, bias))
    return nb.linear_cross_entropy(hidden, second, None, ids)


@pytest.fixture
def arguments():
    weights = nb.pack(single(40, 33), "int8"), nb.pack(single(50, 40), "float16")
    return single(5, 33) / 8, integers(5, high=40), *weights, single(40)


def test_the_tape_and_jit_take_packed_weights_as_arguments_and_closures(arguments):
    x, ids, first, second, bias = arguments
    function = nb.value_and_grad(network, (0, 4))
    hidden = nb.tanh(nb.linear(x + nb.unpack(first)[ids], first, bias))
    loss, pullback = nb.vjp(nb.linear_cross_entropy, hidden, nb.unpack(second), None, ids)
    slope = pullback(np.float32(1))[0] * (1 - hidden**2)
    expected = loss, (slope @ nb.unpack(first), slope.sum(0))
    assert_close(function(*arguments), expected)

    traces = []
    jitted = nb.jit(lambda *args: traces.append(1) or function(*args))
    assert_close(jitted(*arguments), expected)
    other = x, ids, nb.pack(single(40, 33, seed=1), "int8"), second, bias
    assert_close(jitted(*other), function(*other))
    assert len(traces) == 1
    for freeze in False, True:
        assert_close(nb.jit(lambda x: function(x, ids, first, second, bias), freeze=freeze)(x), expected)


def test_second_derivatives_pass_through_a_packed_weight():
    packed = nb.pack(single(4, 3), "bfloat16")

    def second(weight):
        first = nb.grad(lambda x: nb.tanh(nb.linear(x, weight)).sum())
        return nb.grad(lambda x: (first(x) ** 2).sum())(single(2, 3))

    assert_close(second(packed), second(nb.unpack(packed)))


def test_compiled_code_takes_returns_and_closes_over_packed_weights(arguments):
    x, _, first, _, bias = arguments
    assert_close(np.float32(numba.njit(network)(*arguments)), network(*arguments), 0.0, 0.0)

    @numba.njit
    def layer(x, weight):
        y = nb.linear(x, first, bias)
        return y, nb.linear_backward(y, x, weight)[0], weight, (weight.shape, weight.format, weight.nbytes)

    y, dx, returned, attributes = layer(x, first)
    assert_same_bits((y, dx), (nb.linear(x, first, bias), nb.linear_backward_input(y, x, first)))
    assert attributes == (first.shape, "int8", first.nbytes)
    assert_array_equal(nb.unpack(returned), nb.unpack(first))


def test_a_jitted_function_runs_packed_weights_on_the_gpu(gpu, arguments):
    assert_close(nb.jit(network)(*map(nb.to_device, arguments)), network(*arguments))


def test_pytorch_differentiates_through_a_packed_weight(torch, arguments):
    x, ids, first, second, bias = arguments
    expected = nb.grad(network)(*arguments)
    tensor = torch.tensor(x, requires_grad=True)
    network(tensor, torch.tensor(ids), first, second, torch.tensor(bias)).backward()
    assert_close(tensor.grad.numpy(), expected)
    compiled = torch.compile(lambda x: nb.linear(x.sin(), first).cos(), backend="aot_eager")
    assert_close(compiled(tensor).detach().numpy(), np.cos(nb.linear(tensor.detach().sin().numpy(), first)))
    parameter = torch.nn.Parameter(torch.ones(2, 3, dtype=torch.bfloat16))
    assert nb.pack(parameter.detach()).format == "bfloat16"
    with pytest.raises(TypeError, match=r"^pack: .* detach"):
        nb.pack(parameter)


def test_jax_differentiates_through_a_packed_weight(arguments):
    jax = pytest.importorskip("jax")
    x, *rest = arguments
    found = jax.jit(jax.grad(lambda x: network(x, *rest)))(jax.numpy.asarray(x))
    assert_close(np.asarray(found), nb.grad(network)(*arguments))


def test_a_packed_weight_is_neither_mapped_nor_differentiated():
    weight, x = nb.pack(np.ones((4, 3), np.float32)), np.ones((4, 3), np.float32)
    with pytest.raises(TypeError, match="PackedWeight has no axis to map"):
        nb.vmap(nb.linear)(x, weight)
    with pytest.raises(TypeError, match="Pass a PackedWeight as another argument"):
        nb.grad(lambda p: nb.linear(p["x"], p["weight"]).sum())({"x": x, "weight": weight})

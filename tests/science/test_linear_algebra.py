"""`einsum`, and the points at which a factorisation's gradient is special."""

import string

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import numbaops as nb
from numbaops import reference
from numbaops.testing import assert_close

from ..cases import cast, normal
from ..composition import assert_gradient_is_the_slope, weighted

pytestmark = pytest.mark.xdist_group("science")


@st.composite
def contractions(draw):
    lengths = dict(
        zip(string.ascii_letters[23:28], draw(st.lists(st.integers(0, 3), min_size=5, max_size=5)))
    )
    terms = draw(st.lists(st.text(sorted(lengths), max_size=3), min_size=1, max_size=4))
    hidden = draw(st.sampled_from([(), (2,), (3, 1)]))
    operands, texts = [], []
    for k, term in enumerate(terms):
        single, own = draw(st.sampled_from(["", *term])), hidden[draw(st.integers(0, 2)) :]
        operands.append(normal(*own, *[1 if label == single else lengths[label] for label in term], seed=k))
        texts.append("..." * bool(hidden) + term)
    labels = draw(st.permutations(sorted(set("".join(terms)))))
    output = draw(
        st.sampled_from(["", "->" + "".join(labels[draw(st.integers(0, 3)) :]) + "..." * bool(hidden)])
    )
    return ",".join(texts) + output, operands


@settings(max_examples=200)
@given(contractions())
def test_einsum_is_numpys(contraction):
    subscripts, operands = contraction
    y = nb.einsum(subscripts, *operands)
    assert_close(y, reference.einsum(subscripts, *operands))
    assert not any(np.shares_memory(y, x) for x in operands)
    assert_gradient_is_the_slope(lambda *x: weighted(nb.einsum(subscripts, *x)), *operands)


@pytest.mark.quick
def test_einsum_broadcasts_on_both_devices(ops):
    a, b, grad = cast((np.array([2.0, 2.0]), np.array([2.0]), np.array(1.0)), np.float32)
    assert ops.einsum("i,i", a, b) == 8
    assert [x.tolist() for x in ops.einsum_backward(grad, "i,i", a, b)] == [[2, 2], [4]]
    stacks = cast([normal(2, 3, 3, seed=k) for k in range(3)], np.float32)
    assert_close(ops.einsum("bii,bij,bjk->kb", *stacks), np.einsum("bii,bij,bjk->kb", *stacks))


def test_einsum_is_called_as_the_other_ops_are():
    a, out = normal(3, 3), np.zeros((3, 3))
    assert nb.einsum("ij,jk", a, a, out=out) is out
    assert_close(out, a @ a)
    assert_close(nb.vjp(nb.einsum, "ij,jk", a, a)[1](a), nb.einsum.backward(a, "ij,jk", a, a))
    assert_close(nb.einsum("ii", [[1, 2], [3, 4]]), np.float64(5))


def test_einsum_takes_tensors(torch):
    a = torch.tensor(normal(2, 3, 3), requires_grad=True)
    ours, theirs = (torch.autograd.grad(f("bij,bji,bkk->", a, a, a), a)[0] for f in (nb.einsum, torch.einsum))
    assert_close(ours.numpy(), theirs.numpy())


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("ij,jk", np.ones((2, 3))), ValueError, "names 2 operands, but there are 1"),
        (("i", np.ones((2, 3))), ValueError, "'i' for operand 0, which has 2 axes"),
        (("i1", np.ones((2, 3))), ValueError, "takes letters"),
        (("ii", np.ones((2, 3))), ValueError, "disagree along 'i'"),
        (("i,i", np.ones(2), np.ones(3)), ValueError, "disagree along 'i'"),
        (("i->j", np.ones(2)), ValueError, "a repeated or a new letter"),
        (("...i->i", np.ones((2, 3))), ValueError, "for the result"),
        (("i", np.ones(2, complex)), TypeError, "operand 0 has dtype complex128"),
        ((np.ones(2), [0]), TypeError, "subscripts must be a string"),
    ],
)
def test_einsum_names_bad_input(arguments, error, message):
    with pytest.raises(error, match=f"einsum: .*{message}"):
        nb.einsum(*arguments)


def test_a_symmetric_argument_has_a_symmetric_gradient():
    slope = nb.grad(lambda a: 2 * np.log(np.diag(np.linalg.cholesky(a))).sum())(np.array([[2.0, 1], [1, 2]]))
    assert_close(slope, np.array([[2, -1], [-1, 2]]) / 3)


def test_repeated_eigenvalues_and_singular_values_have_gradients():
    assert_close(nb.grad(lambda a: np.linalg.eigh(a)[0].sum())(np.eye(3)), np.eye(3))
    assert_close(nb.grad(lambda a: np.linalg.norm(a, "nuc"))(np.eye(3)), np.eye(3))


def test_a_broadcast_solve_has_gradients_of_its_arguments_shapes():
    da, db = nb.grad(lambda a, b: np.linalg.solve(a, b).sum(), (0, 1))(
        np.array([[[2.0]], [[4.0]]]), np.ones(1)
    )
    assert (da.tolist(), db.tolist()) == ([[[-0.25]], [[-0.0625]]], [0.75])


def test_a_singular_matrix_has_the_gradient_of_its_determinant():
    a = np.array([[1.0, 2], [2, 4]])
    assert_close(nb.grad(np.linalg.det)(a), np.array([[4.0, -2], [-2, 1]]))
    for wrap in (lambda f: f), nb.jit:
        with pytest.raises(np.linalg.LinAlgError, match="Singular"):
            wrap(nb.grad(lambda a: np.linalg.inv(a).sum()))(a)


def test_what_a_mask_leaves_out_puts_no_nan_in_the_gradient():
    x = np.array([2.0, 0.0, 4.0])
    slope = nb.grad(lambda x: np.divide(1.0, x, out=np.zeros_like(x), where=x != 0).sum())(x)
    assert slope.tolist() == [-0.25, 0, -0.0625]
    assert_close(nb.grad(np.nanstd)(np.array([1.0, np.nan, 3.0])), np.array([-0.5, 0, 0.5]))


@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.linalg.eigvalsh(a)[0],
        lambda a: np.linalg.eigh(a.T, "U")[1][0, 0] ** 2,
        lambda a: np.linalg.cholesky(a).sum(),
        lambda a: np.linalg.cholesky(a.T, upper=True).sum(),
    ],
)
def test_a_matrix_with_one_triangle_filled_has_that_triangles_gradient(f):
    def g(b):
        return f(np.diag([1.0, 2.0]) + b * np.eye(2, k=-1))

    assert nb.grad(g)(0.5) == pytest.approx((g(0.5 + 1e-6) - g(0.5 - 1e-6)) / 2e-6, 1e-6)


def test_a_write_through_a_diagonal_from_einsum_reaches_the_matrix():
    def f(x):
        matrix = np.outer(x, x)
        np.einsum("ii->i", matrix)[:] *= 2
        np.einsum("ij->j", matrix)[:] = 0
        return matrix.sum()

    for slope in nb.grad(f), nb.jit(nb.grad(f)):
        assert slope(np.array([1.0, 2.0])).tolist() == [8.0, 10.0]

"""Values and gradients agree with PyTorch."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from numbaops.testing import assert_close

from ..cases import is_float, only_if
from ..devices import leaves, mapped


@only_if(lambda case: case.peer)
@given(data=st.data())
def test_pytorch_agrees(case, torch, data):
    arguments = data.draw(case.inputs)
    tensors = mapped(lambda x: torch.tensor(x) if isinstance(x, np.ndarray) else x, arguments)
    inputs = [name for name in case.record.gradients if is_float(arguments.get(name))]
    for name in inputs:
        tensors[name].requires_grad_()
    results = leaves(case.peer(torch, **tensors))
    assert_close(
        leaves(case.forward(**arguments)),
        [y if y is None else y.detach().numpy() for y in results],
        1e-9,
        1e-11,
    )
    if inputs:
        grad = case.gradient_for(arguments)
        total = sum((y * torch.tensor(g)).sum() for y, g in zip(results, leaves(grad)) if g is not None)
        expected = torch.autograd.grad(total, [tensors[name] for name in inputs], materialize_grads=True)
        ours = dict(zip(case.record.gradients, leaves(case.backward(grad, **arguments))))
        for name, gradient in zip(inputs, expected):
            assert_close(ours[name], gradient.numpy(), 1e-8, 1e-10, f"the gradient of {name}")

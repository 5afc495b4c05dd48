"""The model of traffic measures planted faults, and holds the kernels to what it publishes."""

import numpy as np
import pytest

from numbaops._runtime.cuda import allocate, cuda, launch
from perf.rows import Op, all_rows

from ..cases import all_cases
from ..emulator import kernels, model, modelled, traffic

pytestmark = pytest.mark.usefixtures("libcuda")


@cuda.jit
def gather(x, step, pitch, y):
    tile, t = cuda.shared.array(1024, np.float32), cuda.threadIdx.x
    tile[t * pitch] = x[t * step]
    y[t] = tile[t * pitch]


@pytest.mark.parametrize(
    ("step", "pitch", "sectors", "passes"), [(1, 1, 4, 1), (2, 3, 8, 1), (8, 32, 32, 32)]
)
def test_sectors_and_bank_conflicts_are_counted(monkeypatch, step, pitch, sectors, passes):
    x, y, found = allocate(256, np.float32, None), allocate(32, np.float32, None), []
    spans = [range(*array.bounds) for array in (x, y)]
    monkeypatch.setattr(kernels, "observers", [lambda _, run: found.append(traffic.measured(run, spans))])
    launch(gather, 1, 32, x, step, pitch, y)
    assert found == [(32 * (sectors + 4), 32 * (sectors + 4), sectors + 4, 8, 2, 2 * passes, 2)]


@pytest.mark.parametrize("name", ["`gelu` in float16", "`multiply` by a row", "`softmax`", "`cumsum`"])
def test_these_move_little_more_than_the_least_in_whole_sectors(name):
    for least, total, _ in model.figures(modelled.CALLS[name]):
        assert least <= total.moved <= 1.25 * least and total.sectors <= 1.1 * total.least_sectors


def test_each_family_is_modelled():
    families = {case.name: case.family for case in all_cases() if not case.own}
    assert {families.get(call.op) for call in modelled.CALLS.values()} >= set(families.values())


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, call in modelled.CALLS.items() if call.is_bound_by_memory])
def test_what_is_bound_by_memory_moves_little_more_than_the_least(name):
    assert all(total.moved <= 1.25 * least for least, total, _ in model.figures(modelled.CALLS[name]))


ROWS = {name: row for name, row in all_rows().items() if isinstance(row.numbaops, Op)}


@pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)
def test_no_launch_over_a_megabyte_leaves_most_multiprocessors_idle(row):
    if (launches := model.grids(row)) is None:
        pytest.skip("its launches depend on values")
    assert not [
        launch for launch in launches if launch[0] >= 1 << 20 and 2 * launch[2] < model.MULTIPROCESSORS
    ]

"""Each example that trains under `jit` improves its figure in a quick run."""

import re
import runpy
import subprocess
import sys
from operator import gt, lt
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import numbaops as nb
from numbaops.testing import assert_close

EXAMPLES = Path(__file__).parents[2] / "examples"

pytestmark = pytest.mark.xdist_group("small examples")


@pytest.fixture
def load(monkeypatch, tmp_path):
    """Run an example's file as if it had these arguments, and give its globals."""
    monkeypatch.setattr(sys, "path", [*sys.path, str(EXAMPLES)])
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="example")

    return run


def figures(text):
    return [tuple(map(float, pair)) for pair in re.findall(r": (\S+) before training, (\S+) after", text)]


@pytest.mark.parametrize(
    ("name", "milestones", "draws"),
    [
        ("se_resnext", [(gt, 0.7)], True),
        ("wgan_gp", [(lt, 2.2)], True),
        ("metric_learning", [(gt, 0.85), (gt, 0.85)], False),
        ("spatial_transformer", [(lt, 2.0), (gt, 0.6)], True),
        ("conv_draw", [(lt, 30)], True),
        ("imitation", [(lt, 0.3)], False),
        ("pinn", [(lt, 0.02)], True),
        ("cartpole", [(gt, 150)], False),
    ],
)
def test_each_figure_passes_its_milestone(name, milestones, draws, load, capsys):
    load(name, "--quick")["main"]()
    for (before, after), (beats, mark) in zip(figures(capsys.readouterr().out), milestones, strict=True):
        assert beats(after, mark) and not beats(before, mark)
    if draws:
        assert np.asarray(Image.open(f"{name}.png")).std() > 20


def test_the_gaussian_processs_error_bars_hold_the_truth(load, capsys):
    load("gaussian_process", "--quick")["main"]()
    estimates = np.array(re.findall(r"= (\S+) ± (\S+) \(truly (\S+)\)", capsys.readouterr().out), float)
    values, errors, truths = estimates.T
    assert len(values) == 3 and (abs(values - truths) < 3 * errors).all() and (errors < 0.3 * truths).all()
    assert np.asarray(Image.open("gaussian_process.png")).std() > 20


def test_the_distributed_example_starts_its_own_cluster():
    command = [sys.executable, EXAMPLES / "distributed.py", "--quick"]
    [(before, after)] = figures(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout)
    assert before < 0.3 and after > 0.8


def test_two_workers_give_the_result_of_one_process(load, capsys):
    from dask.distributed import Client

    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        example = load("distributed", "--quick", "--scheduler", client.scheduler.address)
        (images, labels), _ = example["digits"]()
        alone = example["train"](
            lambda flat: example["summed_gradient"](flat, images, labels), len(labels), 5
        )
        gradient = example["on_cluster"](client, images, labels)
        assert [len(keys) for keys in client.has_what().values()] == [2, 2]
        assert_close(example["train"](gradient, len(labels), 5), alone)
        example["main"]()
    assert figures(capsys.readouterr().out)[0][1] > 0.8


def test_ops_run_on_the_blocks_of_a_dask_array():
    import dask.array as da

    x = nb.normal((64, 5000), seed=0)
    blocks = da.from_array(x, chunks=(8, -1))
    y = da.map_blocks(nb.softmax, blocks, axis=1)
    dx = da.map_blocks(nb.softmax_backward, y, blocks, axis=1)
    found = da.compute(y, dx, scheduler="threads", num_workers=4)
    np.testing.assert_array_equal(found, [nb.softmax(x), nb.softmax_backward(nb.softmax(x), x)])

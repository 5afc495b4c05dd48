import numpy as np
import pytest
from PIL import Image
from scipy import special
from sklearn.datasets import load_digits

from examples import vae

DIGITS = load_digits().data / 16


def loss_without_a_code(likelihood):
    """The best that independent pixels can do. A model that beats it has learnt to use its code."""
    if likelihood == "bernoulli":
        mean = (DIGITS >= 0.5).mean(0)
        return (special.entr(mean) + special.entr(1 - mean)).sum()
    variance = np.maximum(DIGITS.var(0), np.exp(-4))
    return (np.log(2 * np.pi * variance) + DIGITS.var(0) / variance).sum() / 2


@pytest.mark.parametrize(
    ("latent", "likelihood", "optimizer"),
    [
        ("gaussian", "bernoulli", "adam"),
        ("vmf", "bernoulli", "lamb"),
        ("none", "gaussian", "egdd"),
        ("gaussian", "gaussian", "sgd"),
    ],
)
def test_training_beats_independent_pixels_and_draws_a_picture(
    latent, likelihood, optimizer, tmp_path, capsys
):
    path = tmp_path / "digits.png"
    options = f"--quick --latent {latent} --likelihood {likelihood} --optimizer {optimizer} --output".split()
    before, after = vae.main([*options, str(path)])
    assert after + 1 < loss_without_a_code(likelihood) < before
    assert f"after: {after:.2f}" in capsys.readouterr().out
    with Image.open(path) as picture:
        rows = np.asarray(picture, float).reshape(6, -1)
    assert np.corrcoef(rows[0], rows[1])[0, 1] > 0.7  # digits and their reconstructions


@pytest.mark.parametrize(
    ("latent", "likelihood"), [("gaussian", "bernoulli"), ("vmf", "gaussian"), ("none", "gaussian")]
)
def test_the_backward_pass_gives_the_slope_of_the_loss(latent, likelihood):
    model, x, rng = vae.Autoencoder(latent, likelihood, np.float64), DIGITS[:20], np.random.default_rng(0)
    model.loss(x, (0, 0))[1]()
    for param, grad in zip(model.params, model.grads):
        move, losses = 1e-7 * rng.standard_normal(param.shape), []
        for change in move, -2 * move, move:
            param += change
            losses.append(model.loss(x, (0, 0))[0])
        assert (losses[0] - losses[1]) / 2 == pytest.approx((grad * move).sum(), rel=1e-4, abs=1e-13)


def test_the_first_batch_standardizes_a_layer():
    layer = vae.Autoencoder("gaussian", "bernoulli").encoder.trunk
    y = layer(np.float32(DIGITS))
    np.testing.assert_allclose([y.mean(0), y.std(0) - 1], 0, atol=1e-4)


def test_a_missing_folder_is_reported_before_training(tmp_path, capsys):
    with pytest.raises(SystemExit):
        vae.main(["--output", str(tmp_path / "absent" / "digits.png")])
    assert "folder that exists" in capsys.readouterr().err

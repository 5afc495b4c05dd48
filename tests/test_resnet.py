"""The ResNet example, against torchvision and on awkward files."""

import importlib
from pathlib import Path

import numpy as np
import pytest

from numbaops.testing import assert_close

from .cases import cast, normal

Image = pytest.importorskip("PIL.Image")
pytestmark = pytest.mark.xdist_group("conv")


@pytest.fixture
def resnet(monkeypatch):
    for package in "huggingface_hub", "safetensors", "sklearn":
        pytest.importorskip(package)
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples")
    return importlib.import_module("resnet")


@pytest.fixture
def model(resnet):
    return importlib.import_module("resnet_model")


@pytest.fixture
def state(resnet):
    try:
        resnet.fetch(*resnet.CLASS_NAMES)
        return resnet.load_file(resnet.fetch(*resnet.WEIGHTS))
    except SystemExit as error:
        pytest.skip(str(error))


@pytest.fixture
def peer(torch, state):
    network = pytest.importorskip("torchvision.models").resnet18().double()
    network.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
    return network


def assert_within(share, actual, expected, name):
    expected = expected.detach().numpy()
    assert_close(actual, expected, 0.0, share * np.abs(expected).max(), name)


def test_logits_and_the_input_gradient_match_torchvision(torch, resnet, model, state, peer):
    """The gradient jumps where a pooling window ties or a relu's input is 0, and float32 may round
    to either side: torchvision's own float32 is 3% off its float64 at some of these pixels. So every
    pixel is compared in float64, and the typical one in float32.
    """
    images = resnet.as_batch(resnet.central_square(resnet.sample_photograph()))
    tensor, grad = torch.tensor(np.float64(images), requires_grad=True), normal(1, 1000)
    logits = peer.eval()(tensor)
    logits.backward(torch.tensor(grad))
    assert_within(1e-4, model.predict(state, images), logits, "logits")

    def input_gradient(dtype):
        tape = list(model.layers(cast(state, dtype), dtype(images)))
        return model.backpropagate(tape, dtype(grad))[0]

    assert_within(1e-9, input_gradient(np.float64), tensor.grad, "the input gradient")
    expected = tensor.grad.numpy()
    assert np.median(np.abs(input_gradient(np.float32) - expected)) < 1e-6 * np.abs(expected).max()


def test_a_training_step_matches_torchvision(torch, model, state, peer):
    """In float64, since one relu that rounds the other way moves a small batch's gradients visibly."""
    state = cast(state, np.float64)
    velocity = {name: np.zeros(param.shape) for name, param in peer.named_parameters()}
    images, labels = normal(3, 3, 64, 64), np.array([3, 500, 999])
    loss = torch.nn.functional.cross_entropy(peer(torch.tensor(images)), torch.tensor(labels))
    loss.backward()
    torch.optim.SGD(peer.parameters(), 0.01, 0.9).step()
    assert_within(1e-9, model.train_step(state, velocity, images, labels), loss, "loss")
    for name, tensor in peer.state_dict().items():
        if tensor.is_floating_point():
            assert_within(1e-8, state[name], tensor, name)


@pytest.mark.usefixtures("state")
def test_the_script_prints_five_classes_and_saves_a_picture(resnet, tmp_path, capsys):
    resnet.main(["--output", str(tmp_path / "cam.png")])
    lines = capsys.readouterr().out.splitlines()
    assert ["%" in line for line in lines] == [True] * 5 + [False]
    assert any(word in lines[0] for word in ("palace", "monastery", "stupa", "bell cote"))
    with Image.open(tmp_path / "cam.png") as picture:
        assert picture.size == (224, 224)


def test_grad_cam_lights_the_half_that_holds_the_object(resnet, model, state):
    pixels = np.full((224, 224, 3), 0.5, np.float32)
    pixels[:112, :112] = resnet.central_square(resnet.sample_photograph())[::2, ::2]
    tape = list(model.layers(state, resnet.as_batch(pixels)))
    heat = resnet.grad_cam(tape, tape[-1][0].argmax())
    assert heat.max() == 1
    assert heat[:112].mean() > 2 * heat[112:].mean()


def test_greyscale_transparent_and_rotated_files_open_as_upright_rgb(resnet, tmp_path):
    def reopened(array, **options):
        Image.fromarray(array).save(tmp_path / "photo.png", **options)
        return np.asarray(resnet.open_photograph(tmp_path / "photo.png"))

    grey = np.arange(0, 240, 40, dtype=np.uint8).reshape(2, 3)
    rgb, sideways = np.dstack([grey] * 3), Image.Exif()
    sideways[0x0112] = 6  # the orientation: to be turned clockwise
    assert_close(reopened(grey), rgb)
    assert_close(reopened(np.uint16(grey) * 257), rgb)
    assert_close(reopened(np.dstack([rgb, np.uint8(255 * (grey < 100))])), np.where(rgb < 100, rgb, 255))
    assert_close(reopened(rgb, exif=sideways), np.rot90(rgb, -1))


@pytest.mark.parametrize(
    ("name", "dtype", "white"),
    [
        *((name, "u2", 65535) for name in ("a.pgm", "a.png", "a.tiff")),
        *(("a.tiff", dtype, white) for dtype in ("i4", "f4") for white in (255, 65535)),
        ("a.tiff", ">u2", 65535),
        ("a.tiff", "f4", 1),
    ],
)
def test_deep_and_float_files_open_with_their_greys(resnet, tmp_path, name, dtype, white):
    grey = np.arange(0, 240, 40, dtype=np.uint8).reshape(2, 3)
    Image.fromarray((grey * (white / 255)).astype(dtype)).save(tmp_path / name)
    assert_close(np.asarray(resnet.open_photograph(tmp_path / name)), np.dstack([grey] * 3))


@pytest.mark.parametrize("value", [np.nan, -1, -9999, 1e6])
def test_floats_on_no_usual_scale_get_one_line(resnet, tmp_path, value):
    Image.fromarray(np.float32([[0, 1, value]])).save(tmp_path / "a.tiff")
    with pytest.raises(SystemExit, match=r"its values run from .*: scale them"):
        resnet.open_photograph(tmp_path / "a.tiff")


@pytest.mark.parametrize("name", ["notes.jpg", "absent.jpg", "cut.jpg", "."])
def test_a_file_that_is_not_an_image_gets_one_line(resnet, tmp_path, name):
    (tmp_path / "notes.jpg").write_text("not a picture")
    resnet.sample_photograph().save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:3000])
    with pytest.raises(SystemExit, match=r"\Acannot read .* as an image: .*\Z"):
        resnet.main(["--image", str(tmp_path / name)])


def test_weights_that_cannot_be_fetched_get_one_line(resnet, monkeypatch):
    def offline(*_):
        raise OSError("no connection\nand a page of advice")

    monkeypatch.setattr(resnet, "hf_hub_download", offline)
    with pytest.raises(SystemExit, match=r"\Acannot fetch model.safetensors from .*: no connection\Z"):
        resnet.main([])

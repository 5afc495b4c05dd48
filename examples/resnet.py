"""Classify a photograph with a pretrained ResNet-18, and draw the Grad-CAM map of the best class."""

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from resnet_model import backpropagate, layers
from safetensors.numpy import load_file

import numbaops as nb

WEIGHTS = "timm/resnet18.a1_in1k", "model.safetensors"
CLASS_NAMES = "microsoft/resnet-50", "config.json"  # the same ImageNet classes; timm's repository lists none
SIDE, CROP = 224, 0.95
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def one_line(error):
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def fetch(repository, name):
    try:
        return hf_hub_download(repository, name)
    except Exception as error:  # the hub's, its HTTP client's and the file system's share no base class
        raise SystemExit(f"cannot fetch {name} from {repository}: {one_line(error)}") from None


def in_eight_bits(image, file_format):
    """A greyscale image of wider integers or of floats, which Pillow's own conversion would clip at 255."""
    values = np.asarray(image, np.float64)
    if image.mode.startswith("I;16") or (image.mode == "I" and file_format != "TIFF"):
        white = 65535
    else:  # the file does not say what is white. Resampling may have overshot the usual choices a little
        whites = (1, 255, 65535) if image.mode == "F" else (255, 65535)
        low, high = values.min(), values.max()
        white = next((white for white in whites if -0.25 * white <= low <= high <= 1.25 * white), None)
        if white is None or low < -0.25 * max(high, 1):
            raise ValueError(
                f"its values run from {low:g} to {high:g}: scale them to run from 0 to {whites[0]}"
            )
        print(f"Taking {white} as white.")
    return Image.fromarray(np.uint8(np.rint(255 * np.clip(values / white, 0, 1))))


def open_photograph(path):
    """The upright RGB image in a file. What is transparent becomes white."""
    try:
        with Image.open(path) as image:
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith(("I", "F")):
                upright = in_eight_bits(upright, image.format)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise SystemExit(f"cannot read {path} as an image: {one_line(error)}") from None
    return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA")).convert(
        "RGB"
    )


def sample_photograph():
    from sklearn.datasets import load_sample_image

    return Image.fromarray(load_sample_image("china.jpg"))


def central_square(image):
    """The part that the network was validated on, as ``(SIDE, SIDE, 3)`` values from 0 to 1."""
    (width, height), half = image.size, CROP * min(image.size) / 2
    box = width / 2 - half, height / 2 - half, width / 2 + half, height / 2 + half
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BICUBIC, box), np.float32) / 255


def as_batch(pixels):
    return ((pixels - MEAN) / STD).transpose(2, 0, 1)[None]


def grad_cam(tape, label):
    """The last feature maps, each weighted by the mean gradient of the label's logit, scaled to 0..1."""
    (features, _), (logits, _) = tape[-2:]
    grad, _ = backpropagate(tape[-1:], np.float32(np.arange(logits.size) == label)[None])
    heat = nb.relu(nb.conv2d(features, nb.adaptive_avg_pool2d(grad, 1)))
    heat = nb.resize(heat, (SIDE, SIDE))[0, 0]
    return heat / (heat.max() or 1)


def save_overlay(pixels, heat, path):
    heat = heat[..., None]
    colour = np.clip(3 * heat - (0, 1, 2), 0, 1)  # from black through red and yellow to white
    try:
        Image.fromarray(np.uint8(255 * (pixels + colour) / 2)).save(path)
    except (OSError, ValueError) as error:
        raise SystemExit(f"cannot write {path}: {one_line(error)}") from None


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image", metavar="FILE", help="by default, a sample of scikit-learn's")
    parser.add_argument("--output", metavar="FILE", default="grad_cam.png", help="by default, %(default)s")
    options = parser.parse_args(arguments)

    pixels = central_square(open_photograph(options.image) if options.image else sample_photograph())
    state = load_file(fetch(*WEIGHTS))
    names = json.loads(Path(fetch(*CLASS_NAMES)).read_text(encoding="utf-8"))["id2label"]

    tape = list(layers(state, as_batch(pixels)))
    probabilities = nb.softmax(tape[-1][0][0])
    _, best = nb.topk(probabilities, 5)
    for label in best:
        print(f"{probabilities[label]:6.1%}  {names[str(label)]}")
    save_overlay(pixels, grad_cam(tape, best[0]), options.output)
    print(f"Grad-CAM saved to {options.output}")


if __name__ == "__main__":
    main()

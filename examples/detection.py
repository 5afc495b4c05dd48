"""Find, name and outline digits in scenes with a two-stage, position-sensitive detector.

A proposal network suggests boxes. Position-sensitive pooling then gives each a class, a better box
and a mask, as in R-FCN and FCIS. The picture shows the detections in scenes of unseen digits.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw
from toolbox import Array, Params, digits, layer, parser, progress, report, zeros_like

import numbaops as nb

SIDE, STRIDE, BATCH = 64, 4, 8
SIZE = SIDE, SIDE
CLASSES, GROUPS, MASK_SIDE = 10, 3, 12
BASE_ANCHORS = nb.base_anchors(STRIDE, ratios=1.5, scales=(3, 4, 5.5))
ANCHORS = nb.grid_anchors(BASE_ANCHORS, STRIDE, SIDE // STRIDE)
HARDEST = 24 * BATCH
DELTA_UNIT = 0.2  # the network predicts deltas in this unit, so that its targets are near 1
TRUNK = {"stem": (1, 16, 2), "early": (16, 32, 2), "middle": (32, 48, 1), "late": (48, 64, 1)}
"""Each 3×3 convolution's inputs, outputs and stride."""
HEADS = {
    "objectness": len(BASE_ANCHORS),
    "shifts": 4 * len(BASE_ANCHORS),
    "classes": (CLASSES + 1) * GROUPS**2,
    "boxes": 4 * GROUPS**2,
    "masks": GROUPS**2,
}


class Objects(NamedTuple):
    boxes: Array
    labels: Array
    masks: Array


def compose(rng: np.random.Generator, glyphs: Array, labels: Array) -> tuple[Array, Objects]:
    """A noisy image with up to four stretched digits that do not touch."""
    image = 0.15 * rng.random(SIZE, np.float32)
    heights = rng.integers(14, 30, 4)
    sides = np.stack([np.rint(heights * rng.uniform(0.8, 1.1, 4)).astype(int), heights], 1)
    corners = rng.integers(0, SIDE - sides + 1)
    frames = np.hstack([corners, corners + sides])
    frames = frames[nb.nms(frames, rng.random(4), 0.0)]
    chosen = rng.integers(len(glyphs), size=len(frames))
    masks = np.zeros((len(frames), *SIZE), bool)
    for (x0, y0, x1, y1), glyph, mask in zip(frames, glyphs[chosen], masks):
        ink = np.asarray(Image.fromarray(glyph[0]).resize((x1 - x0, y1 - y0), Image.Resampling.BILINEAR))
        image[y0:y1, x0:x1] += ink
        mask[y0:y1, x0:x1] = ink > 0.35
    return image, Objects(nb.masks_to_boxes(masks), labels[chosen], masks)


def scenes(rng: np.random.Generator, count: int, glyphs: Array, labels: Array) -> tuple[Array, list[Objects]]:
    images, truths = zip(*(compose(rng, glyphs, labels) for _ in range(count)))
    return np.stack(images)[:, None], list(truths)


def network(params: Params, x: Array) -> dict[str, Array]:
    """Each head's map. The two of the proposal network come as a row per anchor."""
    for name, (_, _, stride) in TRUNK.items():
        x = nb.relu(nb.conv2d(x, *params[name], stride=stride, padding=1))
    maps = {name: nb.conv2d(x, *params[name]) for name in HEADS}
    for name, shape in ("objectness", ()), ("shifts", (4,)):
        maps[name] = nb.transpose(maps[name], (0, 2, 3, 1)).reshape(len(x), len(ANCHORS), *shape)
    return maps


def propose(maps: dict[str, Array], n: int, count: int) -> Array:
    shifts, scores = nb.stop_gradient(maps["shifts"])[n], nb.stop_gradient(maps["objectness"])[n]
    return nb.proposals(DELTA_UNIT * shifts, scores, ANCHORS, SIZE, pre_nms=200, post_nms=count, min_size=3)


def as_rois(n: int, boxes: Array) -> Array:
    return np.insert(boxes, 0, n, axis=1)


def vote(scores: Array, rois: Array) -> Array:
    """Each part of a RoI reads its own channels, and the parts are averaged."""
    return nb.mean(nb.ps_roi_pool(scores, rois, GROUPS, 1 / STRIDE), axis=(2, 3))


def mask_logits(scores: Array, rois: Array) -> Array:
    return nb.ps_roi_align(scores, rois, MASK_SIDE, 1 / STRIDE, GROUPS, aligned=True)[:, 0]


def box_loss(predicted: Array, deltas: Array, positive: Array) -> Array:
    weight = np.float32(positive / max(positive.sum(), 1))[..., None]
    return nb.smooth_l1_loss(predicted, deltas / DELTA_UNIT, 0.5, weight, "sum") / 2


def proposal_loss(maps: dict[str, Array], truths: list[Objects], step: int) -> Array:
    targets = [
        nb.anchor_targets(ANCHORS, truth.boxes, SIZE, 1, step * BATCH + n, samples=64, pos_iou=0.6)
        for n, truth in enumerate(truths)
    ]
    deltas, labels = map(np.stack, zip(*targets))
    objectness = nb.binary_cross_entropy_with_logits(maps["objectness"], np.float32(labels), ignore_index=-1)
    return objectness + box_loss(maps["shifts"], deltas, labels == 1)


def head_loss(maps: dict[str, Array], truths: list[Objects], step: int) -> Array:
    targets = []
    for n, truth in enumerate(truths):
        boxes, deltas, labels, matches = nb.proposal_targets(
            propose(maps, n, 64), truth.boxes, truth.labels, 2, step * BATCH + n, samples=48, pos_ratio=0.4
        )
        outlines = nb.crop_masks(truth.masks, boxes[labels > 0], MASK_SIDE, matches[labels > 0])
        targets.append((as_rois(n, boxes), deltas, labels, outlines))
    rois, deltas, labels, outlines = map(np.concatenate, zip(*targets))

    losses = nb.cross_entropy(vote(maps["classes"], rois), labels, reduction="none")
    hardest = nb.take_along_axis(losses, nb.hardest_examples(nb.stop_gradient(losses), HARDEST), 0)
    boxes = box_loss(vote(maps["boxes"], rois), deltas, labels > 0)
    masks = nb.binary_cross_entropy_with_logits(mask_logits(maps["masks"], rois[labels > 0]), outlines)
    return nb.mean(hardest) + boxes + masks


def loss(params: Params, images: Array, truths: list[Objects], step: int) -> Array:
    maps = network(params, images)
    return proposal_loss(maps, truths, step) + head_loss(maps, truths, step)


def detect(params: Params, images: Array) -> list[Objects]:
    maps, found = network(params, images), []
    for n in range(len(images)):
        rois = as_rois(n, propose(maps, n, 32))
        scores = nb.softmax(vote(maps["classes"], rois))[:, 1:]
        boxes = nb.clip_boxes(nb.box_decode(rois[:, 1:], DELTA_UNIT * vote(maps["boxes"], rois)), SIZE)
        per_class = np.broadcast_to(boxes[:, None], (*scores.shape, 4))
        boxes, labels, _ = nb.multiclass_nms(per_class, scores, 0.3, score_threshold=0.5)
        probs = nb.sigmoid(mask_logits(maps["masks"], as_rois(n, boxes)))
        found.append(Objects(boxes, labels, nb.paste_masks(probs, boxes, SIZE)))
    return found


def figures(found: list[Objects], truths: list[Objects]) -> dict[str, float]:
    """A detection hits a digit of its own class with which its IoU is at least 0.5."""
    boxes = masks = 0
    for guess, truth in zip(found, truths):
        same_class = truth.labels[:, None] == guess.labels
        boxes += (same_class & (nb.box_iou(truth.boxes, guess.boxes) >= 0.5)).any(1).sum()
        masks += (same_class & (nb.mask_iou(truth.masks, guess.masks) >= 0.5)).any(1).sum()
    wanted, offered = (sum(len(objects.labels) for objects in side) for side in (truths, found))
    return {
        "box recall at IoU 0.5": boxes / wanted,
        "box precision at IoU 0.5": boxes / max(offered, 1),
        "mask recall at IoU 0.5": masks / wanted,
    }


def draw(image: Array, found: Objects, zoom: int = 4) -> Array:
    pixels = np.repeat(255 * image.clip(0, 1)[0, :, :, None], 3, axis=2)
    colours = [ImageColor.getrgb(f"hsl({36 * label}, 100%, 60%)") for label in found.labels]
    for mask, colour in zip(found.masks, colours):
        pixels[mask] = 0.4 * pixels[mask] + 0.6 * np.array(colour)
    picture = Image.fromarray(np.uint8(pixels.repeat(zoom, 0).repeat(zoom, 1)))
    pen = ImageDraw.Draw(picture)
    for (x0, y0, x1, y1), label, colour in zip(zoom * found.boxes, found.labels, colours):
        pen.rectangle((x0, y0, x1, y1), outline=colour, width=2)
        pen.rectangle((x0, y0, x0 + 11, y0 + 13), fill=colour)
        pen.text((x0 + 3, y0 + 1), str(label), fill="black")
    return np.pad(picture, [(1, 1), (1, 1), (0, 0)], constant_values=255)


def save(path: Path, images: Array, found: list[Objects]) -> None:
    tiles = list(map(draw, images[:8], found))
    Image.fromarray(np.vstack([np.hstack(tiles[:4]), np.hstack(tiles[4:])])).save(path)
    print(f"saved {path}")


def main() -> None:
    options = parser(__doc__, "detection.png").parse_args()
    rng = np.random.default_rng(0)
    train, test = digits()
    images, truths = scenes(rng, 40 if options.quick else 200, *test)
    params = {name: layer(rng, inputs, outputs, 3) for name, (inputs, outputs, _) in TRUNK.items()}
    params |= {name: layer(rng, TRUNK["late"][1], outputs, 1, gain=0.1) for name, outputs in HEADS.items()}
    m, v, steps = zeros_like(params), zeros_like(params), 250 if options.quick else 8000

    before = figures(detect(params, images), truths)
    for step in progress(steps):
        lr = 8e-3 * min((step + 1) / 20, 1, 2 * (1 - step / steps))
        # The number of proposals depends on the scores, so `jit` cannot trace this loss.
        nb.adam_step(params, nb.grad(loss)(params, *scenes(rng, BATCH, *train), step), m, v, step + 1, lr)
    found = detect(params, images)
    for name, after in figures(found, truths).items():
        report(name, before[name], after)
    save(options.picture, images, found)


if __name__ == "__main__":
    main()

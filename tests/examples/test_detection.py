"""The detector learns to find digits in a quick run."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

EXAMPLE = Path(__file__).parents[2] / "examples" / "detection.py"


def test_a_quick_run_raises_recall_and_draws_its_detections(tmp_path):
    picture = tmp_path / "found.png"
    command = [sys.executable, EXAMPLE, "--quick", "--picture", picture]
    text = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    for figure in "box recall", "mask recall":
        before, after = map(
            float, re.search(rf"{figure}.*: (\S+) before training, (\S+) after", text).groups()
        )
        assert before < 0.05 and after > 0.6
    assert (np.ptp(np.asarray(Image.open(picture)), axis=2) > 50).any()  # only detections have colour

"""Draw the README's picture: the shipped model's mask of a real knee, as the report shows it.

    python scripts/readme_picture.py docs/images/knee.png

The scan is knee-scans/tse-fs under SUSAN_DATA, from github.com/zixuzhuang/CSNet (MIT licence). It was not trained on.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from real_scans import SCANS

import susan
from susan.io.case import Case
from susan.io.labels import KNEE_NAMES, read_labels
from susan.io.read import read_scan
from susan.reports.overview import GAP, draw_tile
from susan.reports.scene import OUTLINE_COLOURS, Scene

TILE = (300, 270)
SHARES = (0.2, 0.55, 0.8)  # of the way across the joint: one condyle, the trochlea, and the other condyle
GREYS = 64  # a small palette keeps the file small


def segment_knee() -> Scene:
    path = Path(os.environ["SUSAN_DATA"], "knee-scans", SCANS["tse"][0])
    with tempfile.TemporaryDirectory() as folder:
        susan.segment(path, folder)
        (mask,) = Path(folder).glob("*_seg.nii.gz")
        return Scene(read_scan(Case("scan", path)), read_labels(Case("mask", mask)), KNEE_NAMES, [])


def draw(scene: Scene) -> Image.Image:
    filled = np.flatnonzero(scene.joint.any((1, 2)))
    sheet = Image.new("RGB", (len(SHARES) * (TILE[0] + GAP) - GAP, TILE[1]))
    for position, share in enumerate(SHARES):
        tile = draw_tile(scene, scene.views[0], filled[int(share * len(filled))], TILE)
        sheet.paste(tile, (position * (TILE[0] + GAP), 0))
    greys = np.linspace(0, 255, GREYS).repeat(3).reshape(-1, 3)
    palette = Image.new("P", (1, 1))
    palette.putpalette(np.vstack([greys, OUTLINE_COLOURS]).astype(np.uint8).tobytes())
    return sheet.quantize(palette=palette, dither=Image.Dither.NONE)


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.parent.mkdir(parents=True, exist_ok=True)
    draw(segment_knee()).save(target, optimize=True)

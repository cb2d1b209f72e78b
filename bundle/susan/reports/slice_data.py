"""Every slice of a case, packed for the viewer in `scripts/slices.js`.

A page that is opened from a file may not fetch other files, but it may run them. So the data are a script, which hands
them to the element that loaded it.
"""

import base64
import io
import json
import zlib
from dataclasses import asdict

import numpy as np
from PIL import Image

from susan.reports.picture_store import data_uri
from susan.reports.scene import Scene, outline_colour

# The JPEGs of a clinical scan get this many bytes. With base64, the mask, the other pictures and their copies in
# the pages, that stays below 1.5 MB.
BUDGET = 620_000
CLINICAL_SLICES = 48  # a scan with more slices gets a budget in proportion
QUALITIES = (92, 85, 78, 70, 60, 50, 40, 30)
TRIAL_SLICES = 4


def encode_slices(scene: Scene) -> bytes:
    """Return the script that holds the scan, as a JPEG for each slice, and the mask, without loss."""
    quality = _choose_quality(scene.grey)
    content = {
        "shape": scene.grid.shape,
        "spacing": scene.grid.spacing.tolist(),
        "views": [asdict(view) for view in scene.views],
        "closeUp": [(span.start, span.stop) for span in scene.close_up],
        "window": scene.window,
        "start": scene.start,
        "spots": [asdict(spot) for spot in scene.spots],
        "colours": [outline_colour(label) for label in range(1, int(scene.labels.max()) + 1)],
        "jointLabels": np.flatnonzero(scene.is_joint_label).tolist(),
        "labels": base64.b64encode(zlib.compress(scene.labels.tobytes(), 4)).decode(),
        "slices": [data_uri(_jpeg(one, quality), "jpeg") for one in scene.grey],
    }
    event = f'new CustomEvent("slices", {{detail: {json.dumps(content)}}})'
    return f"document.currentScript.dispatchEvent({event});\n".encode()


def _choose_quality(grey: np.ndarray) -> int:
    """Return the best JPEG quality at which the scan fits its budget, judged by a few of its slices."""
    budget_per_slice = BUDGET / min(len(grey), CLINICAL_SLICES)
    trial = grey[((np.arange(TRIAL_SLICES) + 0.5) * len(grey) / TRIAL_SLICES).astype(int)]
    for quality in QUALITIES:
        if np.mean([len(_jpeg(one, quality)) for one in trial]) <= budget_per_slice:
            return quality
    return QUALITIES[-1]


def _jpeg(grey: np.ndarray, quality: int) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(grey).save(buffer, "JPEG", quality=quality, optimize=True)
    return buffer.getvalue()

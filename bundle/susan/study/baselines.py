"""The registration figures that `susan register` does not give: the paper's oracle, and no registration at all."""

from pathlib import Path

import numpy as np
from tqdm import tqdm

from susan.analysis.anatomy import remove_specks
from susan.analysis.metrics import dice
from susan.baselines.atlases import Atlases
from susan.baselines.deformable import Warp, centred, working_copy
from susan.baselines.fusion import UNSEEN, Vote, WarpResampler
from susan.cases.copies import MASK_SUFFIX
from susan.cases.inputs import labelled_scans
from susan.io.atomic import write_bytes
from susan.io.labels import read_labels
from susan.io.nifti import encode_nifti
from susan.io.read import read_scan
from susan.io.volume import Volume

ORACLE = "oracle"
UNREGISTERED = "unregistered"


def write_baselines(atlases: Atlases, test: Path, masks: Path) -> list[float]:
    """Register all atlases to all `test` scans, write both kinds of mask, and return each registration's seconds.

    The oracle is the one registered atlas with the best mean Dice against the reference. In the unregistered vote, the
    fields of view are only centred on each other.
    """
    seconds = []
    classes = len(atlases.labels) + 1
    for image, reference in tqdm(labelled_scans(test), "Registering", unit="scan", leave=False, disable=None):
        fixed = working_copy(read_scan(image))
        truth = read_labels(reference)
        vote = Vote(classes, truth.grid.shape)
        best = np.zeros_like(truth.array)
        highest = 0.0
        for atlas, warp, spent in atlases.registrations.onto(fixed):
            labels = atlas.read_labels()
            seconds.append(spent)
            centring = Warp.linear(centred(labels.grid, truth.grid))
            vote.add(WarpResampler(centring, fixed.grid).labels(labels, truth.grid))
            if warp:
                mask = WarpResampler(warp, fixed.grid).labels(labels, truth.grid)
                found = np.nanmean([dice(mask == label, truth.array == label) for label in range(1, classes)])
                if found > highest:
                    best = np.where(mask == UNSEEN, 0, mask)
                    highest = float(found)
        for name, mask in ((ORACLE, best), (UNREGISTERED, vote.winners())):
            content = encode_nifti(Volume(remove_specks(mask), truth.grid, truth.header))
            write_bytes(masks / name / (Path(image.name).name + MASK_SUFFIX), content)
    return seconds

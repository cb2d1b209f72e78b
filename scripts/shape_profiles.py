"""Rebuild models/profiles.npz, which `susan shape fit` uses, from simulated knees. It takes a few minutes."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy import ndimage
from tqdm import trange

from susan.io.volume import Volume
from susan.knee.shape import profiles
from susan.knee.shape.active import LEAST_USUAL_MM
from susan.knee.shape.build import bone_surfaces
from susan.knee.shape.fit import fit_shape
from susan.knee.shape.model import ShapeModel, load_shape_model
from susan.knee.shape.register import pose_scale
from susan.knee.shape.template import BONES
from susan.knee.simulation.scans import Protocol, draw_knee, labels_of, scan_knee
from susan.runtime.installation import shipped

KNEES = 30
FAMILIES = (("pd-fs", "dess", "pd-fs", "t2-fs", "dess", "spgr-fs"), ("pd", "t1", "t2", "gradient-echo"))  # by marrow
SCANS = (3, 2)  # of each knee, by marrow
SAMPLES = 400  # of each kind, from a bone in a scan
REACH_MM, FALSE_PER_TRUE = 8.0, 2
SLIP_MM = 0.3  # a fitted surface is about this far off
FACTOR_ERROR = 0.15
RAY_MM = np.arange(-3.9, 9, 0.2)


def surfaces(model: ShapeModel, labels: Volume) -> Iterator[tuple[np.ndarray, ...]]:
    """For femur and tibia: true surface points, their normals, and the true and the usual thickness of cartilage."""
    fit = fit_shape(model, bone_surfaces(labels))
    for index, bone in enumerate(model.bones[:2]):
        points = fit.to_world(index, bone.nodes)
        normals = bone.normal(bone.nodes) @ fit.pose[:3, :3] / pose_scale(fit.pose)
        seen = ndimage.map_coordinates(
            labels.array, profiles.ray_voxels(labels, points, normals, RAY_MM), order=0, mode="nearest"
        )
        inside, covering = ((seen == BONES[index] + more).sum(1) * 0.2 for more in (0, 1))
        crossed = (seen[:, 0] == BONES[index]) & (inside < 8)
        found = points + (inside - 4)[:, None] * normals, normals, covering, model.mean_knee.thickness[index]
        yield tuple(one[crossed] for one in found)


def main() -> None:
    model = load_shape_model(shipped("shape.npz"))
    random = np.random.default_rng(0)
    examples = defaultdict(list)
    offsets = np.arange(-REACH_MM, REACH_MM + 0.1, profiles.STEP_MM)
    for seed in trange(KNEES):
        plane = ("sagittal", "sagittal", "coronal", "sagittal", "sagittal", "axial")[seed % 6]
        tissue = draw_knee(shipped("shape.npz"), 5000 + seed, plane, [10.0] * 3)
        bones = list(surfaces(model, Volume(labels_of(tissue.codes, 6), tissue.grid)))
        for number, marrow in enumerate(np.repeat([0, 1], SCANS).tolist()):
            spacing = random.choice([1.2, 3.6, 4.8], p=[0.3, 0.5, 0.2])
            protocol = Protocol(random.choice(FAMILIES[marrow]), plane, spacing, spacing * 0.9, 130, (0.03, 0.18))
            image = profiles.prepare_image(scan_knee(tissue, protocol, 10 * seed + number)[0])
            for index, (points, normals, true_mm, usual_mm) in enumerate(bones):
                seen = profiles.in_view(image, points)
                slips = random.normal(0, SLIP_MM, len(points))
                for covered in (0, 1):
                    some = random.choice(
                        np.flatnonzero(seen & ((usual_mm > profiles.COVERED_MM) == covered)), SAMPLES // 2
                    )
                    features = profiles.bone_features(image, points[some], normals[some], REACH_MM)
                    false = random.choice(np.flatnonzero(np.abs(offsets) >= 1), (len(some), FALSE_PER_TRUE))
                    picks = np.hstack([np.full((len(some), 1), len(offsets) // 2), false])
                    answers = (picks == len(offsets) // 2).reshape(-1, 1)
                    examples["bone", marrow, covered].append(
                        (np.vstack(features[np.arange(len(some))[:, None], picks]), answers)
                    )
                thick = usual_mm > profiles.THICK_MM
                factor = np.median(true_mm[thick] / usual_mm[thick]) * np.exp(random.normal(0, FACTOR_ERROR))
                features = profiles.cartilage_features(
                    image, points + slips[:, None] * normals, normals, usual_mm, factor
                )
                some = random.choice(np.flatnonzero(seen & (usual_mm > LEAST_USUAL_MM)), SAMPLES)
                answers = np.where(true_mm > 0.3, true_mm - slips, 0)[some, None] > profiles.DEPTHS_MM
                examples["cartilage", marrow, index].append((features[some], answers))
    forms = {key: profiles.learn_forms(*map(np.vstack, zip(*rows, strict=True))) for key, rows in examples.items()}
    bone, cartilage = (
        np.array([[forms[kind, i, j] for j in (0, 1)] for i in (0, 1)]) for kind in ("bone", "cartilage")
    )
    profiles.Profiles(bone[:, :, 0], cartilage).save(shipped("profiles.npz"))


if __name__ == "__main__":
    main()

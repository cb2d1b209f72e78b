import numpy as np
import pytest
import torch
from nibabel.affines import apply_affine

from susan.io.volume import Volume
from susan.knee.shape.build import bone_surfaces
from susan.knee.shape.fit import fit_shape
from susan.knee.simulation.canvas import COARSE, Canvas
from susan.knee.simulation.rand_slices import cut_slices
from susan.knee.simulation.scans import Protocol, draw_knee, labels_of, scan_knee
from susan.knee.simulation.tissues import PER_LABEL, Tissue
from susan.runtime.installation import shipped
from susan.transforms import RandArtefactsd, RandSlicesd

# Of labels 1 to 7, in ml: wide limits around what real label maps hold.
VOLUMES = [(100, 400), (5, 25), (70, 300), (1.5, 12), (6, 35), (0.4, 6), (1.5, 12)]


def test_knees_are_upright_and_of_real_size_in_every_plane(tissues, shapes):
    for plane, tissue in tissues.items():
        labels = labels_of(tissue.codes, 7)
        assert tissue.grid.plane == plane
        volumes = np.bincount(labels.ravel())[1:] * tissue.grid.spacing.prod() / 1000
        assert all(low < volume < high for volume, (low, high) in zip(volumes, VOLUMES, strict=True)), volumes
        femur, tibia, patella = surfaces = bone_surfaces(Volume(labels, tissue.grid))
        assert femur[:, 2].mean() > tibia[:, 2].mean() + 40 and patella[:, 1].mean() > femur[:, 1].mean() + 20
        assert np.abs(fit_shape(shapes, surfaces).errors_mm(0, femur)).mean() < 1


def test_a_seed_gives_one_knee_and_defects_only_take_cartilage(tissues):
    whole, holed = draw_knee(shipped("shape.npz"), 50, "sagittal", []).codes, tissues["sagittal"].codes
    defects = holed == Tissue.DEFECT
    assert defects.sum() > 200 and not (whole == Tissue.DEFECT).any()
    assert np.isin(labels_of(whole[defects]), (2, 4)).mean() > 0.9
    assert (labels_of(whole) != labels_of(holed))[~defects].mean() < 1e-3


@pytest.mark.parametrize(
    ("family", "darker", "brighter"),
    [
        ("t1", Tissue.FLUID, Tissue.MARROW),
        ("t2", Tissue.CARTILAGE, Tissue.FLUID),
        ("t2-fs", Tissue.FAT, Tissue.FLUID),
        ("spgr-fs", Tissue.MARROW, Tissue.CARTILAGE),
        ("pd", Tissue.CORTEX, Tissue.MUSCLE),
    ],
)
def test_sequences_order_tissues_as_real_ones_do(tissues, family, darker, brighter):
    image, codes = scan_knee(tissues["sagittal"], Protocol(family, thickness_mm=1, field_mm=100), 1)
    low, high = (np.median(image.array[codes % PER_LABEL == tissue]) for tissue in (darker, brighter))
    assert 1.2 * low < high


def test_slices_average_their_thickness_and_lie_where_the_grid_says(tissues):
    tissue = tissues["coronal"]
    made = cut_slices(tissue, np.array([20, 25]), 3.6, slice(10, 50), slice(30, 90))
    assert np.allclose(made["profile"], np.kron(np.eye(2), [1 / 3] * 3)), "the gap adds nothing"
    assert np.array_equal(made["codes"], tissue.codes[[19, 20, 21, 24, 25, 26], 10:50, 30:90])
    assert np.allclose(apply_affine(made["grid"].affine, (1, 2, 3)), apply_affine(tissue.grid.affine, (25, 12, 33)))
    for seed in range(60):
        patch = RandSlicesd(5).set_random_state(seed)({"tissue": tissue, "size": 128})
        assert patch["label"].shape == (5, 128, 128) and np.allclose(patch["profile"].sum(1), 1)


def test_noise_in_air_is_rician(tissues):
    data = {"tissue": tissues["axial"], "levels": np.ones(256), "image": torch.zeros(4, 100, 100)}
    data |= cut_slices(tissues["axial"], np.arange(4), 1, slice(0, 100), slice(0, 100))
    made = RandArtefactsd((0.1, 0.1)).set_random_state(0)(data)
    assert made["image"][:, 30:70, 30:70].mean() == pytest.approx(made["noise"] * np.sqrt(np.pi / 2), rel=0.03)


def test_a_coarse_field_is_painted_to_the_voxel():
    canvas = Canvas((9, 17, 33), np.random.default_rng(0))
    columns = torch.arange(0, 33, 4.0).expand(canvas.lattice(COARSE))
    canvas.paint(columns - 13.5, Tissue.MARROW, 3)
    canvas.paint(9.5 - columns, Tissue.FLUID, None, over=[Tissue.MARROW])
    expected = [3 * PER_LABEL + Tissue.MARROW] * 10 + [3 * PER_LABEL + Tissue.FLUID] * 4 + [0] * 19
    assert (canvas.codes == torch.tensor(expected)).all()

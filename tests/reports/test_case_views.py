import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine
from PIL import Image
from scipy import ndimage

from blocks import LABELS, blocks, extent, outline_and_block
from builders import affine, read
from susan.doubts import Cause, Doubt
from susan.io.geometry import PLANES, Grid
from susan.io.labels import KNEE_NAMES
from susan.io.volume import Volume
from susan.reports import overview
from susan.reports.case_views import draw_case
from susan.reports.scene import Scene

ORDERS = st.builds(zip, st.permutations(range(3)), st.tuples(*[st.sampled_from((1, -1))] * 3)).map(list)


@given(st.sampled_from(PLANES), ORDERS)
def test_outlines_lie_on_their_block_and_the_letters_name_its_sides(plane, order):
    scene = Scene(*blocks(plane, order), LABELS, [])
    assert scene.views[0].name == plane and {view.name for view in scene.views} == set(PLANES)
    for view in scene.views:
        index = view.arrange(scene.grey).max((1, 2)).argmax()
        tile = np.asarray(overview.draw_tile(scene, view, index, (200, 160)))
        outline, block = outline_and_block(tile)
        assert np.abs(outline - block).max() <= 2
        height, width = outline[2:] - outline[:2]
        assert height / width == pytest.approx(1 if view.name == "axial" else 30 / 24, abs=0.03)
        landmark = extent(tile.min(-1) > 235)
        is_at_end = (landmark[:2] + landmark[2:] > outline[:2] + outline[2:]).tolist()
        assert all(sides[end] in "RAS" for sides, end in zip(view.sides[1:], is_at_end, strict=True))


def test_a_scan_without_a_pose_gets_neither_sides_nor_planes():
    for view in Scene(*blocks(is_posed=False), LABELS, []).views:
        assert not any(view.sides) and view.name not in PLANES


def test_the_viewer_starts_at_a_doubts_place_else_at_its_region_else_at_the_joint():
    def start(*doubts):
        scene = Scene(*blocks(), LABELS, doubts)
        return scene.labels[scene.start], apply_affine(scene.grid.affine, scene.start)

    vague = Doubt(Cause.MODEL, "it is new")
    assert start(vague)[0] == 2
    assert start(vague, Doubt(Cause.ANATOMY, "it is odd", "bone"))[0] == 1
    assert start(Doubt(Cause.ANATOMY, "it is odd", "bone", (10.5, 20.5, 60.6)))[1] == pytest.approx((10.5, 20.5, 60.6))


def test_the_close_up_is_of_cartilage_or_else_of_all_labels():
    def size_mm(labels):
        scene = Scene(*blocks(), labels, [])
        return [span.stop - span.start for span in scene.close_up] * scene.grid.spacing

    assert size_mm(LABELS) == pytest.approx((36, 42, 36), abs=2.5)
    assert size_mm(("myocardium", "ventricle")) == pytest.approx((72, 66, 72), abs=2.5)


def test_a_blank_scan_with_an_empty_mask_is_drawn():
    blank = Volume(np.zeros((5, 4, 6), np.uint8), Grid((5, 4, 6), affine()))
    views = draw_case(blank, blank, LABELS, [Doubt(Cause.ANATOMY, "no bone found", "bone")])
    assert Image.open(io.BytesIO(views.picture)).size == overview.SIZE


def test_a_large_noisy_clinical_scan_takes_at_most_one_and_a_half_megabytes():
    shape = (640, 640, 30)
    noise = ndimage.uniform_filter(np.random.default_rng(0).normal(0, 25, shape).astype(np.float32), (2, 2, 1))
    labels = np.zeros(shape, np.uint8)
    labels[200:440, 200:440, 4:26] = 2
    grid = Grid(shape, affine((0.25, 0.25, 3.5)))
    views = draw_case(Volume(noise + 400.0 * labels, grid), Volume(labels, grid), LABELS, [])
    assert len(views.picture) + len(views.slices) < 1.5e6


def test_a_real_clinical_scan_takes_at_most_one_and_a_half_megabytes(real_data):
    scan = read(real_data / "knee-scans/pd-fs/image.nii.gz")
    views = draw_case(scan, Volume(np.zeros(scan.grid.shape, np.uint8), scan.grid), KNEE_NAMES, [])
    assert len(views.picture) + len(views.slices) < 1.5e6

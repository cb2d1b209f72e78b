import base64
import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import susan
from blocks import LABELS, blocks, extent, outline_and_block
from builders import PATIENT, dicom_series, read
from susan.batch.report import write_batch_report
from susan.batch.runner import CaseRow
from susan.cases.ratings import read_ratings
from susan.doubts import Cause, Doubt
from susan.io.geometry import PLANES
from susan.reports.case_views import draw_case, store_views
from susan.reports.page import case_link

AT_LANDMARK = Doubt(Cause.CARTILAGE_SIGNAL, "it is too bright", "cartilage", (46.4, 52.4, 50.4))
HALF_OF_BLOCK = 76  # of its grey level, which interpolation reaches at its edge
HOSTILE = '<script>alert(1)</script> "a",b&c=#%20 <img src=x onerror=alert(2)> é'


def make_row(folder, name, volumes=None, doubts=(), **fields):
    views = store_views(folder, name, draw_case(*(volumes or blocks()), LABELS, doubts))
    known = {"mask": "mask.nii.gz", "picture": views.picture, "slices": views.slices, "digest": "1234e567"}
    return CaseRow(name, "check" if doubts else "ok", **known | fields)


def visit(page, folder, rows, case=None, maps=None):
    report = write_batch_report(folder, rows, LABELS, "weights", {}, maps or {})
    page.goto("about:blank")
    page.goto(report.as_uri() + (case_link(case) if case else ""))
    if case:
        page.wait_for_selector("#display")


def canvas(page):
    content = page.evaluate("document.getElementById('canvas').toDataURL()").partition(",")[2]
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(content))).convert("RGB"))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def listed(page):
    return page.locator(".case:not([hidden])").evaluate_all("cards => cards.map(card => card.dataset.case)")


def save_ratings(page, path):
    with page.expect_download() as download:
        page.click("#save")
    assert download.value.suggested_filename == "ratings.csv"
    download.value.save_as(path)


@pytest.mark.parametrize("plane", PLANES)
def test_outlines_lie_on_the_right_pixels_in_every_plane_with_the_sides_marked(page, tmp_path, plane):
    volumes = blocks(plane, order=((2, -1), (0, 1), (1, -1)))
    visit(page, tmp_path, [make_row(tmp_path, "a", volumes, [AT_LANDMARK])], "a")
    press(page, "-", "-", "-")
    seen = []
    for _ in PLANES:
        outline, _ = outline_and_block(canvas(page))
        press(page, "o")
        grey = canvas(page)
        assert (grey[..., 0] == grey[..., 1]).all()
        assert np.abs(outline - extent(grey[..., 0] > HALF_OF_BLOCK)).max() <= 3  # a voxel has 8 pixels or more
        landmark = extent(grey[..., 0] > 235)
        is_below, is_right = landmark[:2] + landmark[2:] > outline[:2] + outline[2:]
        assert page.inner_text("#side-bottom" if is_below else "#side-top") in ("A", "S")
        assert page.inner_text("#side-right" if is_right else "#side-left") in ("R", "A")
        seen.append(page.inner_text("#position").split()[0])
        press(page, "o", "p")
    assert seen[0] == plane and set(seen) == set(PLANES)


def test_a_case_opens_at_its_doubt_and_follows_mouse_and_keys(page, tmp_path):
    def outline():
        return outline_and_block(canvas(page))[0]

    row = make_row(tmp_path, "a", doubts=[AT_LANDMARK])
    visit(page, tmp_path, [row], maps={"a": row.picture})
    page.click(".case img")
    page.wait_for_selector("#display")
    assert page.inner_text("#position") == "sagittal 9 of 24, from R to L" and page.is_visible("#map img")
    first = canvas(page)
    page.mouse.move(300, 300)
    page.mouse.wheel(0, 100)
    page.wait_for_selector("#position:has-text('10 of 24')")
    press(page, "ArrowDown", "ArrowDown", "ArrowUp")
    assert page.inner_text("#position").startswith("sagittal 11 of")
    press(page, "-", "-", "-")
    before = outline()
    press(page, "-")
    after = outline()
    assert (before[2:] - before[:2]) / (after[2:] - after[:2]) == pytest.approx((1.25, 1.25), abs=0.03)
    page.mouse.down()
    page.mouse.move(270, 320)
    page.mouse.up()
    assert outline() - after == pytest.approx((20, -30, 20, -30), abs=1)
    brightness = canvas(page).mean()
    page.mouse.down(button="right")
    page.mouse.move(270, 420)
    page.mouse.up(button="right")
    assert canvas(page).mean() < 0.9 * brightness
    press(page, "0")
    assert np.array_equal(canvas(page), first)
    press(page, "Escape")
    assert not page.is_visible("#viewer")


def test_ratings_survive_a_reload_save_as_a_table_and_belong_to_one_mask_of_one_batch(page, tmp_path):
    names = [HOSTILE, "007", "knee"]
    rows = [make_row(tmp_path, name, subject=name, notes=name) for name in names]
    visit(page, tmp_path, rows, HOSTILE)
    assert page.inner_text("#about .identity") == HOSTILE and "<script>" not in (tmp_path / "report.html").read_text()
    press(page, "r", "a")
    assert page.inner_text("#about .identity") == "knee"
    page.reload()
    press(page, "Escape")
    assert page.inner_text("#progress") == "1 accepted, 1 rejected, 1 not rated"
    save_ratings(page, tmp_path / "ratings.csv")
    assert [read_ratings(tmp_path).of(name, "1234e567") for name in names] == ["rejected", "accepted", "none"]

    page.click(".case [value=rejected]")  # which takes the rating back
    save_ratings(page, tmp_path / "ratings (1).csv")
    assert read_ratings(tmp_path).of(HOSTILE, "1234e567") == "none"

    visit(page, tmp_path / "other", rows)
    assert page.inner_text("#progress") == "0 accepted, 0 rejected, 3 not rated"
    visit(page, tmp_path, [replace(row, digest="abcd") for row in rows])
    assert page.inner_text("#progress") == "0 accepted, 0 rejected, 3 not rated"
    page.evaluate("localStorage.clear()")
    visit(page, tmp_path, rows)
    assert page.inner_text("#progress") == "1 accepted, 0 rejected, 2 not rated"


def test_cases_are_filtered_sorted_and_rated_in_the_list(page, tmp_path):
    row = make_row(tmp_path, "a", subject="sub-10", exam="ses-1", series="PD")
    others = [replace(row, case="b", subject="sub-2", status="check"), CaseRow("c", "failed", "it has 2 slices")]
    visit(page, tmp_path, [row, *others])
    assert listed(page) == ["c", "b", "a"] and page.inner_text(".current .identity") == "sub-2 · ses-1 · PD"
    page.fill("#search", "pd sub-10")
    press(page, "r", "Backspace")
    assert listed(page) == ["a"] and "0 rejected" in page.inner_text("#progress")
    page.fill("#search", "")
    page.select_option("#sort", "name")
    assert listed(page) == ["a", "b", "c"]
    page.select_option("#sort", "subject")
    assert listed(page) == ["c", "b", "a"]
    page.click("h1")
    press(page, "a", "r")
    for choice, cases in (("rejected", ["a"]), ("accepted", ["b"]), ("failed", ["c"]), ("none", [])):
        page.select_option("#filter", choice)
        assert listed(page) == cases


def test_of_two_thousand_cases_only_those_near_the_screen_are_loaded(page, tmp_path):
    row = make_row(tmp_path, "a")
    rows = [replace(row, case=f"knee{number}", picture=f"{row.picture}?{number}") for number in range(2000)]
    requests = []
    page.on("requestfinished", lambda request: requests.append(request.url))
    visit(page, tmp_path, rows)
    page.wait_for_function("document.querySelector('.case img').naturalWidth > 0")
    assert len(requests) < 20 and not any(url.endswith(".js") for url in requests)
    assert (tmp_path / "report.html").stat().st_size < 2.5e6


def test_a_small_report_shows_its_pictures_when_it_is_sent_alone(page, tmp_path):
    rows = [make_row(tmp_path, "a"), CaseRow("earlier", "ok", mask="earlier_seg.nii.gz")]
    write_batch_report(tmp_path, rows, LABELS, "weights", {}, {})
    shutil.rmtree(tmp_path / ".susan")
    page.goto((tmp_path / "report.html").as_uri() + case_link("a"))
    page.wait_for_selector("#fallback:has-text('cannot be read')")
    page.wait_for_function("document.querySelector('#fallback img').naturalWidth > 0")
    press(page, "ArrowRight")
    page.wait_for_selector("#fallback:has-text('earlier release')")


def test_measure_leaves_out_what_was_rejected_in_an_anonymised_report(page, run, knees, tmp_path):
    for number in (10, 11):
        scan = read(knees / f"target/images/knee0{number}.nii.gz")
        dicom_series(tmp_path / f"scans/Quillfeather{number}", scan.array, scan.grid.affine)
    masks = tmp_path / "masks"
    report = susan.segment(tmp_path / "scans", masks, model=run, anonymise=True).report
    for path in (*masks.glob("*.html"), *masks.glob(".susan/slices/*")):
        assert not any(name in path.read_text() for name in ("Quillfeather", *PATIENT.values()))
    page.goto(report.as_uri() + case_link("case-0002"))
    page.wait_for_selector("#display")
    press(page, "r", "Escape")
    save_ratings(page, masks / "ratings.csv")
    rows = susan.measure(masks, tmp_path / "measured").rows
    assert {row["case"] for row in rows if row.get("volume_mm3")} == {"case-0001"}

"""Measure masks into tables and a page, and keep each case's result for as long as it holds."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from tqdm import tqdm

from susan import __version__
from susan.cases.copies import RELAXATION_SUFFIXES
from susan.cases.ratings import Rating
from susan.cases.records import FORMAT, name_digest, read_record
from susan.doubts import Cause
from susan.errors import ScanError, describe_failure
from susan.io.atomic import STATE_FOLDER, write_json
from susan.io.case import Case, file_digest
from susan.io.labels import read_labels
from susan.io.outcome import Outcome
from susan.io.owned import refuse_foreign
from susan.io.read import fingerprint, read_volume
from susan.io.volume import Volume
from susan.knee.morphometry.exports import write_exports
from susan.knee.morphometry.given_maps import lay_map
from susan.knee.morphometry.map_alignment import UnusableMap
from susan.knee.morphometry.maps import SampledMap
from susan.knee.morphometry.measured import Measured
from susan.knee.morphometry.measures import ALL, Measurement, MeasureRow, Morphometry
from susan.knee.morphometry.numbering import Naming, name_structures
from susan.knee.morphometry.report import FILES, write_measures
from susan.knee.morphometry.surface import KneeSurface
from susan.knee.morphometry.thickness_maps import thickness_maps
from susan.knee.shape.model import ShapeModel, load_shape_model
from susan.reports.picture_store import store_picture
from susan.runtime.installation import shipped
from susan.workers import in_order

UNCHECKED = "unchecked"  # the verdict on another tool's mask
CACHE = Path(STATE_FOLDER, "measures")
DESCRIPTIVE = ("label", "name", "region", "side", "side_from")  # all that stays of a row whose figures are withheld
logger = logging.getLogger(__name__)


@dataclass
class KeptFigures:
    """What is kept of one measured mask, beside its surface.

    Attributes:
        key: A digest of all that it was made from.
        formats: Those that were written, and are kept up from then on.
    """

    key: str
    rows: list[MeasureRow]
    subregions: list[MeasureRow]
    map_fault: str = ""
    picture: str = ""
    is_oriented: bool = False
    formats: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)


class Measures:
    """The measurements in one folder, which must be locked.

    Args:
        label_map: Renumbers the masks' labels.
        formats: "regions" and "surface" write files for each mask. Other names are not its business.
    """

    def __init__(self, folder: Path, label_map: Mapping[int, int] | None = None, formats: Collection[str] = ()) -> None:
        refuse_foreign(folder, FILES)
        self.folder = folder
        self.label_map = dict(label_map or {})
        self.formats = set(formats) & {"regions", "surface"}
        self.pictures: dict[str, str] = {}
        self._shape_digest = file_digest(shipped("shape.npz"))

    @classmethod
    def of_batch(cls, folder: Path, formats: Collection[str]) -> "Measures":
        """Return the measurements that a batch writes beside its masks."""
        return cls(folder, formats=formats)

    def of(self, mask: Case, values: Case | None = None) -> Measured:
        """Return the figures of the case `mask.scan`, with those of a map. Where there are none, one row says why."""
        measured = Measured(mask.scan, mask.verdict or UNCHECKED, [], identity=replace(mask, name=mask.scan).identity)
        try:
            stored = self._find_or_measure(mask, values)
        except OSError:
            raise
        except Exception as error:  # as in a batch, one case never stops the rest
            logger.debug("%s failed", mask.scan, exc_info=True)
            row = {"region": ALL, "notes": f"not measured: {describe_failure(error)}"}
            return replace(measured, rows=[row], failed=True)
        return replace(
            measured,
            rows=stored.rows,
            subregions=stored.subregions,
            picture=stored.picture,
            is_oriented=stored.is_oriented,
            map_fault=stored.map_fault,
            weights=mask.weights,
            is_in_report=mask.batch is not None and mask.batch.resolve() == self.folder.resolve(),
        )

    def surface(self, mask: Case) -> KneeSurface:
        """Return the surface of a mask that `of` has measured."""
        return KneeSurface.load(_cache_file(self.folder, mask, ".npz"))

    def write(self, masks: Sequence[Case], maps: Mapping[str, Case] | None = None) -> Outcome:
        """Write the tables and the page of all masks that nobody rejected. `maps` is by case."""
        kept = [mask for mask in masks if mask.rating != Rating.REJECTED]
        results = in_order(lambda mask: self.of(mask, (maps or {}).get(mask.scan)), kept)
        measured = list(tqdm(results, "Measuring", len(kept), unit="mask", leave=False, disable=None))
        failed = [one for one in measured if one.failed or one.map_fault]
        for one in failed:
            logger.warning("%s: %s", one.case, one.map_fault or one.rows[0]["notes"])
        self.pictures = {one.case: one.picture for one in measured if one.picture}
        rows, subregions, page = write_measures(self.folder, measured, maps is not None, len(masks) - len(kept))
        counts = {
            "measured": len(measured) - len(failed),
            "of them without a map": 0 if maps is None else sum(mask.scan not in maps for mask in kept),
            "failed": len(failed),
            "rejected and left out": len(masks) - len(kept),
        }
        summary = ", ".join(f"{count} {what}" for what, count in counts.items() if count or what == "measured")
        return Outcome(summary, page, int(bool(failed)), rows, subregions=subregions)

    def _find_or_measure(self, mask: Case, values: Case | None) -> KeptFigures:
        if mask.fault:
            raise ScanError(mask.fault)
        key = self._key(mask, values)
        before = _read_stored(self.folder, mask)
        formats = self.formats | set(before.formats if before else ())
        has_files = before and all((self.folder / name).exists() for name in before.files)
        if before and has_files and before.key == key and formats == set(before.formats):
            return before
        in_batch = _read_stored(mask.batch, mask) if mask.batch and not formats else None
        if mask.batch and in_batch and in_batch.key == key:
            surface = KneeSurface.load(_cache_file(mask.batch, mask, ".npz"))
            return self._store(mask, replace(in_batch, formats=[], files=[]), surface)

        labels = read_labels(mask, label_map=self.label_map)
        naming, result, map_fault = self._measure(mask, labels, values)
        files = write_exports(self.folder, mask.scan, formats, labels, naming.names, result.subregion_map)
        stored = KeptFigures(key, result.rows, result.subregions, map_fault, formats=sorted(formats), files=files)
        return self._store(mask, stored, result.surface)

    def _measure(self, mask: Case, labels: Volume, values: Case | None) -> tuple[Naming, Measurement, str]:
        """Return the names, the figures, and why the map was not used, if it was not."""
        labels = labels.within(mask.view) if mask.view else labels
        model = shipped_shapes()
        naming = Naming(mask.label_names) if mask.label_names else self._name(mask, labels)
        morphometry = Morphometry(labels, naming.names, model, mask.side, mask.slicing, naming.fit)
        maps = {
            quantity: SampledMap(read_volume(own), morphometry.mask, quantity)
            for quantity, own in _own_maps(mask).items()
        }
        map_fault = map_note = ""
        if values:
            try:
                laid = lay_map(values, labels, morphometry.is_knee)
                maps |= {quantity: SampledMap(laid.values, morphometry.mask, quantity) for quantity in laid.quantities}
                map_note = laid.note
            except UnusableMap as error:
                map_fault = f"no map values: {error}"
        result = morphometry.measure(list(maps.values()))
        source = {"map_source": values.series} if values else {}
        untrue = next((doubt.text for doubt in mask.doubts if doubt.cause == Cause.GEOMETRY), "")
        for rows in (result.rows, result.subregions):
            for row in rows:
                row |= source
                notes = [row["notes"], naming.note, map_fault, map_note]
                if untrue:
                    notes = [f"no figures: {untrue}"]
                    for column in row.keys() - set(DESCRIPTIVE):
                        del row[column]
                row["notes"] = "; ".join(filter(None, notes))
        return naming, replace(result, surface=KneeSurface({})) if untrue else result, map_fault

    def _name(self, mask: Case, labels: Volume) -> Naming:
        """Name a mask's labels by their anatomy. A `--label_map` that does not fit may have merged some of them."""
        try:
            return name_structures(shipped_shapes(), labels, self.label_map)
        except ScanError:
            if not self.label_map:
                raise
        name_structures(shipped_shapes(), read_labels(mask), {})  # it raises the advice for the stored values
        raise ScanError("--label_map does not fit this mask; measure it apart from the others, without that option")

    def _store(self, mask: Case, stored: KeptFigures, surface: KneeSurface) -> KeptFigures:
        surface.save(_cache_file(self.folder, mask, ".npz"))
        picture = store_picture(self.folder, f"{mask.scan} thickness", thickness_maps(surface, stored.rows))
        stored = replace(stored, picture=picture, is_oriented=surface.is_oriented)
        write_json(_cache_file(self.folder, mask, ".json"), {"format": FORMAT, "stored": vars(stored)})
        return stored

    def _key(self, mask: Case, values: Case | None) -> str:
        files = [fingerprint(one) for one in (mask, *_own_maps(mask).values())]
        try:
            files += [values.fault or fingerprint(values), values.series] if values else []
        except ScanError as error:
            files.append(str(error))
        about = [mask.label_names, mask.value_names, mask.side, mask.orientation, mask.view, mask.slicing, mask.doubts]
        return name_digest(repr([__version__, self._shape_digest, files, sorted(self.label_map.items()), about]))


def shipped_shapes() -> ShapeModel:
    """Return the shape model by which all masks are measured."""
    return load_shape_model(shipped("shape.npz"))


def _own_maps(mask: Case) -> dict[str, Case]:
    """Return the map that its batch fitted to the echoes of the mask's scan, by its quantity."""
    paths = {name: mask.batch / (mask.scan + suffix) for name, suffix in RELAXATION_SUFFIXES.items() if mask.batch}
    return {name: Case(name, path, orientation=mask.orientation) for name, path in paths.items() if path.exists()}


def _cache_file(folder: Path, mask: Case, suffix: str) -> Path:
    return folder / CACHE / (name_digest(mask.scan) + suffix)


def _read_stored(folder: Path, mask: Case) -> KeptFigures | None:
    """What an older release kept, and what is damaged, is measured again."""
    stored = read_record(_cache_file(folder, mask, ".json")).get("stored")
    try:
        ZipFile(_cache_file(folder, mask, ".npz")).close()
    except (FileNotFoundError, BadZipFile):
        return None
    return KeptFigures(**stored) if stored else None

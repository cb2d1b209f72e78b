"""The subregions of Wirth and Eckstein (IEEE Trans Med Imaging 2008;27:737-744)."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from susan.knee.morphometry.regions import MIDDLE_X, NOTCH_Y, Places, bed_depths
from susan.knee.shape.model import ShapeModel

TIBIAL_PARTS = "capei"  # central, anterior, posterior, external and internal
SUBREGIONS = (
    ("TrF", "cMF", "pMF", "cLF", "pLF"),
    tuple(part + plate for plate in ("MT", "LT") for part in TIBIAL_PARTS),
    (),
)  # of femur, tibia and patella
CENTRAL_FEMUR = 0.6  # of the way from the notch to the back of the condyles
CENTRAL_TIBIA = 0.2  # of a plate's area
LEAST_PLATE = 0.5  # of a plate's usual bed; with less in a mask, its middle cannot be found


@dataclass(frozen=True)
class Ellipse:
    """The central part of a tibial plate, as seen from above in the template."""

    centre: np.ndarray
    whitening: np.ndarray  # turns offsets from the centre into ones in which the plate is round
    radius: float

    @classmethod
    def of_plate(cls, points: np.ndarray, areas: np.ndarray) -> "Ellipse":
        """Return the ellipse that has the plate's centre and proportions, and `CENTRAL_TIBIA` of its area."""
        centre = np.average(points, 0, areas)
        whitening = np.linalg.cholesky(np.linalg.inv(np.cov(points.T, aweights=areas)))
        radii = np.linalg.norm((points - centre) @ whitening, axis=1)
        order = radii.argsort()
        return cls(
            centre, whitening, float(np.interp(CENTRAL_TIBIA, areas[order].cumsum() / areas.sum(), radii[order]))
        )

    def holds(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.norm((points - self.centre) @ self.whitening, axis=1) <= self.radius


class Subregions:
    """Divides the cartilage of one bone. The femur's borders are the shape model's, and the tibia's this knee's own.

    Args:
        bone: 0 for the femur, 1 for the tibia, and 2 for the patella, which has none.
        plate: Where the faces of the subchondral bone lie, covered or denuded.
        areas: Those of the faces.
    """

    def __init__(self, model: ShapeModel, bone: int, plate: Places, areas: np.ndarray) -> None:
        self.model = model
        self.bone = bone
        self.names = SUBREGIONS[bone]
        self._ellipses = [self._find_centre(plate, areas, side) for side in (0, 1)] if bone == 1 else []

    def of(self, places: Places) -> np.ndarray:
        """Return each place's index into `names`, or -1 far from the cartilage bed."""
        index = self._on_tibia(places) if self._ellipses else self._on_femur(places)
        return np.where((places.region < 0) | (not self.names), -1, index)

    def _on_femur(self, places: Places) -> np.ndarray:
        x, y, _ = places.in_template.T
        is_posterior = y < NOTCH_Y - CENTRAL_FEMUR * (NOTCH_Y - _back_of_condyles(self.model))
        return np.where(y > NOTCH_Y, 0, 1 + 2 * (x > MIDDLE_X[0]) + is_posterior)

    def _on_tibia(self, places: Places) -> np.ndarray:
        """The four outer parts meet at 45 degrees to the line through the centres of both plates."""
        points = places.in_template[:, :2]
        medial, lateral = self._ellipses
        across = (lateral.centre - medial.centre) / np.linalg.norm(lateral.centre - medial.centre)
        index = np.zeros(len(points), int)
        for side, ellipse in enumerate(self._ellipses):
            outward = (points - ellipse.centre) @ across * (1 if side else -1)
            forward = (points - ellipse.centre) @ (-across[1], across[0])
            part = np.select(
                [ellipse.holds(points), forward > abs(outward), -forward > abs(outward), outward > 0], range(4), 4
            )
            index = np.where(places.region == side, side * len(TIBIAL_PARTS) + part, index)
        return index

    def _find_centre(self, plate: Places, areas: np.ndarray, side: int) -> Ellipse:
        """Where most of a plate is missing, the usual bed stands in for it."""
        nodes = self.model.bones[1].nodes
        bed = nodes[(bed_depths(self.model, 1) > 0) & ((nodes[:, 0] > MIDDLE_X[1]) == side), :2]
        own = (plate.region == side) & (areas > 0)
        points = plate.in_template[own, :2]
        if len(points) < 3 or np.linalg.det(np.cov(points.T)) < LEAST_PLATE**2 * np.linalg.det(np.cov(bed.T)):
            return Ellipse.of_plate(bed, np.ones(len(bed)))
        return Ellipse.of_plate(points, areas[own])


@cache
def _back_of_condyles(model: ShapeModel) -> float:
    x, y, _ = model.bones[0].nodes.T
    return float(y[x > MIDDLE_X[0]].min() + y[x <= MIDDLE_X[0]].min()) / 2

"""A label as viewers and archives describe it."""

from dataclasses import dataclass

Code = tuple[str, str]  # of SNOMED CT, with its meaning
STRUCTURE = ("123037004", "Anatomical Structure")
TISSUE = ("85756007", "Tissue")
TIBIA = ("12611008", "Tibia")
PATELLA = ("64234005", "Patella")
CARTILAGE = ("309312004", "Cartilage")
MENISCUS = ("74135004", "Meniscus")
KNEE = ("72696002", "Knee")
TERMS: dict[str, tuple[Code, Code, Code | None]] = {
    "femur": (STRUCTURE, ("71341001", "Femur"), None),
    "femoral cartilage": (TISSUE, CARTILAGE, ("310652005", "Distal femur")),
    "tibia": (STRUCTURE, TIBIA, None),
    "tibial cartilage": (TISSUE, CARTILAGE, TIBIA),
    "patella": (STRUCTURE, PATELLA, None),
    "patellar cartilage": (TISSUE, CARTILAGE, PATELLA),
    "medial meniscus": (STRUCTURE, MENISCUS, KNEE),
    "lateral meniscus": (STRUCTURE, MENISCUS, KNEE),
}


@dataclass(frozen=True)
class Segment:
    label: int
    name: str
    colour: tuple[int, int, int]

    @property
    def terms(self) -> tuple[Code, Code, Code | None]:
        """Return the category, the type and the region. Any label that is not a knee's is just tissue."""
        return TERMS.get(self.name, (TISSUE, TISSUE, None))

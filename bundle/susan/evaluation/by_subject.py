"""Turn rows of scores, one a method, case and label, into summaries and paired tests."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from susan.evaluation.statistics import compare_paired, holm, summarise

METRICS = {
    "dice": "Dice",
    "voe": "VOE",
    "central_voe": "VOE in the central slices",
    "assd_mm": "ASSD (mm)",
    "hd95_mm": "HD95 (mm)",
}
MEAN = "mean"  # the label that stands for a case's mean over its labels
TableRow = dict[str, Any]


class BySubject:
    """`values[metric, label][method]` has the mean of each subject's cases, in one order, and NaN without any."""

    def __init__(self, rows: Sequence[TableRow]) -> None:
        subjects, methods = (list(dict.fromkeys(row[key] for row in rows)) for key in ("subject", "method"))
        labels = sorted({row["label"] for row in rows})
        groups: dict[tuple, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for row in rows:
            for metric in (metric for metric in METRICS if not np.isnan(row.get(metric, np.nan))):
                for label in (row["label"], MEAN):
                    groups[metric, label, row["method"], row["subject"]][row["case"]].append(row[metric])

        def mean(*key: Any) -> float:
            return float(np.mean([np.mean(case) for case in groups[key].values()])) if key in groups else np.nan

        present = {key[:2] for key in groups}
        shown_labels = [*labels, MEAN] if len(labels) > 1 else labels
        self.values = {
            (metric, label): {name: np.array([mean(metric, label, name, one) for one in subjects]) for name in methods}
            for metric in METRICS
            for label in shown_labels
            if (metric, label) in present
        }

    def summaries(self) -> list[TableRow]:
        """Return a row with the mean, the median and their intervals for each metric, label and method."""
        return [
            {"metric": metric, "label": label, "method": name, **summarise(values)._asdict()}
            for (metric, label), methods in self.values.items()
            for name, values in methods.items()
        ]

    def tests(self) -> list[TableRow]:
        """Return a paired test of every two methods. Holm's correction is over all the tests of one metric."""
        rows = [
            {"metric": metric, "label": label, "first": a, "second": b}
            | compare_paired(methods[a], methods[b])._asdict()
            for (metric, label), methods in self.values.items()
            for a, b in combinations(methods, 2)
        ]
        for metric in METRICS:
            family = [row for row in rows if row["metric"] == metric]
            for row, corrected in zip(family, holm([row["p"] for row in family]), strict=True):
                row["p_holm"] = corrected
        return rows

"""Keep pydicom from printing the values that it dislikes, which may name a patient."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import pydicom

_LOCK = threading.RLock()  # the switches below hold for the whole process, so threads take turns


@contextmanager
def quietly() -> Iterator[None]:
    """Every use of pydicom and highdicom belongs in this block. A tag is decoded when it is first looked at."""

    def reject(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("pydicom")
    with _LOCK, warnings.catch_warnings(action="ignore"), pydicom.config.disable_value_validation():
        logger.addFilter(reject)
        try:
            yield
        finally:
            logger.removeFilter(reject)

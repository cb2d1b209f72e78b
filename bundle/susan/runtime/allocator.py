"""Let freed memory be used again."""

import ctypes
import platform

TRIM_THRESHOLD, TOP_PAD, MMAP_THRESHOLD = -1, -2, -3  # of malloc.h


def keep_freed_memory() -> None:
    """glibc would hand each layer's output back to the system, and take a tenth of the time to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, megabytes in {MMAP_THRESHOLD: 32, TRIM_THRESHOLD: 256, TOP_PAD: 64}.items():
            ctypes.CDLL(None).mallopt(option, megabytes * 2**20)

"""Let freed memory be used again."""

import ctypes
import platform

# The numbers of these options in malloc.h
TRIM_THRESHOLD = -1
TOP_PAD = -2
MMAP_THRESHOLD = -3


def keep_freed_memory() -> None:
    """Tell glibc to keep up to 256 MB of freed memory. Elsewhere this does nothing.

    glibc would hand each layer's output back to the system, and take a tenth of the time to fault it in again. The
    setting lasts as long as the process, so only a program that owns its process may call this.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, megabytes in {MMAP_THRESHOLD: 32, TRIM_THRESHOLD: 256, TOP_PAD: 64}.items():
            ctypes.CDLL(None).mallopt(option, megabytes * 2**20)

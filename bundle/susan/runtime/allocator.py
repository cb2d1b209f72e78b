"""Settings of memory for a program that owns its process."""

import atexit
import ctypes
import gc
import platform

# The numbers of these options in malloc.h
TRIM_THRESHOLD = -1
TOP_PAD = -2
MMAP_THRESHOLD = -3
OLD_THRESHOLD = 1000  # collections of the middle generation before one of the oldest


def keep_freed_memory() -> None:
    """Tell glibc to keep up to 256 MB of freed memory. Elsewhere this does nothing.

    glibc would hand each layer's output back to the system, and take a tenth of the time to fault it in again. The
    setting lasts as long as the process, so only a program that owns its process may call this.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, megabytes in {MMAP_THRESHOLD: 32, TRIM_THRESHOLD: 256, TOP_PAD: 64}.items():
            ctypes.CDLL(None).mallopt(option, megabytes * 2**20)


def spare_old_objects() -> None:
    """Keep the garbage collector from walking through all of torch and MONAI, again and again as they load and at exit.

    That takes a seventh of the time to start. Young cycles are collected as before.
    """
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, OLD_THRESHOLD)
    atexit.register(gc.freeze)

"""Has glibc keep freed memory, so that each large tensor does not fault its pages in afresh."""

import ctypes
import platform

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3
_MEGABYTE = 2**20


def keep_freed_memory() -> None:
    """It applies to the whole process. Without glibc, it does nothing."""
    if platform.libc_ver()[0] == "glibc":
        set_option = ctypes.CDLL(None).mallopt
        set_option(_MMAP_THRESHOLD, 32 * _MEGABYTE)
        set_option(_TRIM_THRESHOLD, 512 * _MEGABYTE)
        # A thread's heaps are 64 MB each, and an empty one is kept only if this is as large.
        set_option(_TOP_PAD, 64 * _MEGABYTE)


def release_freed_memory() -> None:
    """For the end of a large job, whose gaps in the heap the next job would not fit into."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)

"""Give freed memory back to the system."""

import ctypes
import sys


def trim_heap() -> None:
    """glibc keeps what reading and compiling a program have freed, and the arrays of draws reuse none."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)

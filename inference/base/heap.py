"""Give freed memory back to the system."""

import ctypes
import gc
import sys


def trim_heap() -> None:
    """glibc keeps what reading and compiling a program have freed, and the arrays of draws reuse none.

    A dropped fit's draws lie in a tree with cycles, and Python may leave many such before it looks for them.
    """
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)

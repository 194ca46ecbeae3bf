"""What this process has of the machine: its cores, and the memory that it has needed."""

import os
import re
import sys
from pathlib import Path


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def peak_memory() -> int:
    """The most bytes that this process has had resident."""
    if sys.platform == "linux":
        # getrusage would report the parent's peak, which a new program inherits.
        status = Path("/proc/self/status").read_bytes()
        return 1024 * int(re.findall(rb"VmHWM:\s*(\d+)", status)[0])
    elif sys.platform == "win32":
        import psutil

        return int(psutil.Process().memory_info().peak_wset)
    else:
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

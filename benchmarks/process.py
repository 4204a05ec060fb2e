"""This process's memory, as Linux reports it."""

from pathlib import Path


def resident_gigabytes() -> float:
    return _gigabytes("VmRSS")


def peak_gigabytes() -> float:
    return _gigabytes("VmHWM")


def _gigabytes(name: str) -> float:
    """Not a number on other systems."""
    status = Path("/proc/self/status")
    for line in status.read_text().splitlines() if status.exists() else ():
        if line.startswith(f"{name}:"):
            return int(line.split()[1]) * 1024 / 1e9
    return float("nan")

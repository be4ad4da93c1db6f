"""Time and memory of `read_log` on a simulated log of seven joints, as HDF5 and as CSV.

Usage: python -m reading [ROWS ...]
Linux only: memory is the growth of the reading process's peak resident size.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

from robodyn.logs.log import Log

JOINTS = 7
READER = """
import re, sys, time
import robodyn.logs.formats.text
from robodyn.logs.read import read_log

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024

before, wall, cpu = peak(), time.perf_counter(), time.process_time()
log = read_log(sys.argv[1])
print(len(log), time.perf_counter() - wall, time.process_time() - cpu, peak() - before)
"""


def simulated(rows: int) -> dict[str, np.ndarray]:
    t = np.arange(rows) / 1000
    omega = np.linspace(1, 3, JOINTS)
    q, qd = np.sin(omega * t[:, None]), omega * np.cos(omega * t[:, None])
    tau = 20 * q + np.random.default_rng(0).normal(size=q.shape)
    return {"t": t, "q": q, "qd": qd, "qdd": -(omega**2) * q, "tau": tau}


def write_files(signals: dict[str, np.ndarray], folder: Path) -> dict[str, Path]:
    files = {"robodyn HDF5": folder / "own.h5", "other HDF5": folder / "other.h5"}
    Log(**signals).save(files["robodyn HDF5"])
    with h5py.File(files["other HDF5"], "w") as file:
        file.update(signals)
    names = ["t"] + [f"{name}{joint}" for name in ("q", "qd", "qdd", "tau") for joint in range(JOINTS)]
    table = np.column_stack(list(signals.values()))
    for digits in (6, 18):
        files[f"CSV, {digits} decimals"] = path = folder / f"log{digits}.csv"
        np.savetxt(path, table, f"%.{digits}f", ",", header=",".join(names), comments="")
    return files


def main(sizes: list[int]) -> None:
    print(
        "| Rows | File | Size, MB | Wall time, s | CPU time, s | Peak memory ÷ arrays |\n" + "|---" * 6 + "|"
    )
    for rows in sizes:
        signals = simulated(rows)
        arrays = sum(values.nbytes for values in signals.values())
        with tempfile.TemporaryDirectory() as folder:
            for name, path in write_files(signals, Path(folder)).items():
                output = subprocess.check_output([sys.executable, "-c", READER, path], text=True)
                count, wall, cpu, memory = map(float, output.split())
                assert count == rows
                size = path.stat().st_size / 1e6
                print(f"| {rows:,} | {name} | {size:.0f} | {wall:.1f} | {cpu:.1f} | {memory / arrays:.1f} |")


if __name__ == "__main__":
    main([int(rows) for rows in sys.argv[1:]] or [250_000, 1_000_000])

"""Time a default fit of the real 7-joint WAM log (15,000 rows), and predictions from it."""

import resource
import sys
import time
from collections.abc import Callable

import click
import numpy as np
import torch
from tasks import wam

import robodyn


def median_seconds(call: Callable[[], object], device: str) -> float:
    def timed() -> float:
        start = time.perf_counter()
        call()
        torch.get_device_module(device).synchronize()
        return time.perf_counter() - start

    return float(np.median([timed() for _ in range(25)][5:]))


@click.command(help=__doc__)
@click.option("--device", default="cuda" if torch.cuda.is_available() else "cpu", show_default=True)
def main(device: str) -> None:
    log, start = wam(), time.perf_counter()
    model = robodyn.fit(log, device=device)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    print(
        f"{device}, {torch.get_num_threads()} threads: fit in {seconds:.0f} s, {peak:.2f} GB of host memory"
    )
    for rows in (1, 4096, 65_536):
        signals = (np.resize(signal, (rows, 7)) for signal in (log.q, log.qd, log.qdd))
        state = [torch.tensor(signal, device=device).float() for signal in signals]
        seconds = median_seconds(lambda state=state: model.predict(*state).std, device)
        print(f"predict, {rows:,} rows: {seconds * 1e3:.1f} ms")


if __name__ == "__main__":
    main()

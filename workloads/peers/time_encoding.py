"""Times Python's encoders and ringlab's in turns, on the same batch and the same CPU."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import formats

BATCH_SIZE = 10
WARM_UP = 100
GOAL = 10
HAVE_THE_GOAL = ("ray", "pickle")
# A rival has one form for every payload type, and Python is quickest with dicts.
# `msgpack` is left out, since Ray does not write the stand-in that ringlab does.
ROWS = [
    *(
        (name, kind)
        for name in ("ray", "pickle", "cloudpickle")
        for kind in formats.CLASSES
    ),
    *((name, "dict") for name in formats.FIELDS_ONLY),
]


def python_median_ns(serializer: str, payload_type: str, seconds: float) -> float:
    sample = {
        "text": "Test output",
        "floats": [float(number) for number in range(1, 100)],
        "ints": list(range(1, 100)),
        "ts": time.time(),
        "reason": "Success!",
    }
    batch = formats.make_batch(payload_type, [sample] * BATCH_SIZE)
    dumps = (formats.WITH_CLASSES | formats.FIELDS_ONLY)[serializer].dumps
    clock = time.perf_counter_ns
    for _ in range(WARM_UP):
        dumps(batch)
    times = []
    deadline = clock() + round(seconds * 1e9)
    while (start := clock()) < deadline:
        dumps(batch)
        times.append(clock() - start)
    return statistics.median(times)


def ringlab_median_ns(
    ringlab: str, cpu: int, serializer: str, payload_type: str, seconds: float
) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch) / "run"
        command = [
            ringlab,
            "run",
            "serialize",
            "--quiet",
            f"--out={run}",
            f"--cpus={cpu}",
        ]
        command += [f"--serializer={serializer}", f"--payload-type={payload_type}"]
        command += [
            f"--batch-size={BATCH_SIZE}",
            f"--duration={round(seconds * 1000)}ms",
        ]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode:
            sys.exit(f"error: {' '.join(command)}: {result.stdout}{result.stderr}")
        metrics = json.loads((run / "trials.jsonl").read_text())["metrics"]
    if metrics["allocations_per_batch"]:
        sys.exit(
            f"error: {serializer} allocated while it encoded {payload_type} records"
        )
    return float(metrics["latency_p50_ns"])


def on_cpu(cpu: int, measure: Callable[[], float]) -> float:
    """Pins only while it measures, since ringlab's supervisor would inherit the mask."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpu})
    try:
        return measure()
    finally:
        os.sched_setaffinity(0, allowed)


def compare(options: argparse.Namespace, serializer: str, payload_type: str) -> str:
    trial = (serializer, payload_type, options.seconds)
    theirs: list[float] = []
    ours: list[float] = []
    turns = [
        (theirs, partial(on_cpu, options.cpu, partial(python_median_ns, *trial))),
        (ours, partial(ringlab_median_ns, options.ringlab, options.cpu, *trial)),
    ]
    for _ in range(options.rounds):
        for figures, measure in turns:
            figures.append(measure())
        # Against drift.
        turns.reverse()
    ratios = [python / ringlab for python, ringlab in zip(theirs, ours, strict=True)]
    ratio = statistics.median(ratios)
    return (
        f"{serializer:14}{payload_type:10}{statistics.median(theirs) / 1000:9.2f}"
        f"{statistics.median(ours) / 1000:9.2f}{ratio:8.1f}  {min(ratios):.1f}-{max(ratios):.1f}"
        + ("  misses the goal" if serializer in HAVE_THE_GOAL and ratio < GOAL else "")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ringlab", help="the path of a release build")
    parser.add_argument("--cpu", type=int, required=True)
    parser.add_argument("--rounds", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--serializer", action="append", choices=sorted(dict(ROWS)))
    options = parser.parse_args()
    print(
        f"\nEncoding {BATCH_SIZE} records on CPU {options.cpu}, in turns of {options.seconds} s:"
        " median µs, and Python's over ringlab's"
        f" (goal: {GOAL} for {' and '.join(HAVE_THE_GOAL)})"
    )
    print(f"{'':24}{'Python':>9}{'ringlab':>9}{'ratio':>8}  least and most")
    for serializer, payload_type in ROWS:
        if not options.serializer or serializer in options.serializer:
            print(compare(options, serializer, payload_type), flush=True)


if __name__ == "__main__":
    main()

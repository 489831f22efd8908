"""Makes a run small enough to keep in git, and takes the machine's name and paths out of it."""

import gzip
import json
import re
from pathlib import Path
from typing import Any

from hdrh.histogram import HdrHistogram

HOST = "reference"
LONGEST_NS = 60_000_000_000
STROKES = re.compile(r'<polyline (.*) points=".*\n(?:<polyline \1 points=".*\n)+')


def coarse(encoded: str) -> str:
    """The same histogram to two significant digits, which is a tenth of the size."""
    fine = HdrHistogram.decode(encoded)
    fewer = HdrHistogram(1, LONGEST_NS, 2)
    for index, count in enumerate(fine.counts):
        if count:
            fewer.record_value(fine.get_value_from_index(index), count)
    return str(fewer.encode().decode())


def slim_record(record: dict[str, Any], with_latency: bool) -> dict[str, Any]:
    processes = [
        {"role": own["role"], "host": HOST, "metrics": {}, "cores": own["cores"]}
        for own in record["processes"]
    ]
    kept = record["histograms"] if with_latency else {}
    histograms = {name: coarse(text) for name, text in kept.items()}
    return record | {
        "processes": processes,
        "hosts": [],
        "histograms": histograms,
        "intervals": [],
    }


def as_one_path(strokes: re.Match[str]) -> str:
    moves = "".join(f"M{own}" for own in re.findall(r'points="(.*?) ?"', strokes[0]))
    return f'<path {strokes[1]} d="{moves}"/>\n'


def chart(svg: str) -> str:
    """The same picture in fewer bytes: each dash of a line comes as an element of its own."""
    return STROKES.sub(as_one_path, svg.replace(' opacity="1"', ""))


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False) + "\n"


def six_digits(number: str) -> float:
    return float(f"{float(number):.6g}")


def copy(run: Path, to: Path, is_headline: bool) -> None:
    to.mkdir(parents=True)
    manifest = json.loads((run / "run.json").read_text())
    manifest["machine"]["hostname"] = HOST
    command = manifest["command"]
    manifest["command"] = ["ringlab", *command[1 : command.index("--out")]]
    (to / "run.json").write_text(compact(manifest))

    lines = (run / "trials.jsonl").read_text().splitlines()
    records = (json.loads(line, parse_float=six_digits) for line in lines)
    # Histograms are most of the bytes, and the other runs of the exchange are about its rate.
    trials = "".join(
        compact(slim_record(own, is_headline or own["workload"] != "exchange"))
        for own in records
        if "calibration" not in own
    )
    (to / "trials.jsonl.gz").write_bytes(gzip.compress(trials.encode(), mtime=0))

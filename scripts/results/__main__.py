"""Runs the shipped experiments, and rewrites results/reference and the README's headline.

Usage, from the checkout: python3 scripts/results RINGLAB [WORK_FOLDER [OPTION OF ringlab run]...]
The whole runs stay in WORK_FOLDER. Whatever is there is resumed, so remove it to measure afresh.
Without WORK_FOLDER nothing is measured, and the pages are made again from the stored runs.
"""

import gzip
import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pages
import slim

EXPERIMENTS = Path("results/experiments")
REFERENCE = Path("results/reference")
README = Path("README.md")
MOST_BYTES = 2 << 20
TRIAL_FAILED = 1
# `ringlab report --plots` draws these again for whoever wants them.
MINOR_CHART = re.compile(r"-(within-a-trial|by-percentile|per-op-by|scaling|speed-up)")


def ringlab(*arguments: str | Path) -> str:
    command = [sys.argv[1], *map(str, arguments)]
    ended = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if ended.returncode != 0:
        sys.exit(f"error: {' '.join(command)} exited with {ended.returncode}")
    return ended.stdout


def measure(experiment: Path, run: Path) -> bool:
    """Whether every trial went well."""
    print(experiment, file=sys.stderr)
    afresh = [str(experiment), *sys.argv[3:], "--out"]
    command = [
        sys.argv[1],
        "run",
        *(["--resume"] if run.exists() else afresh),
        str(run),
    ]
    status = subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode
    if status not in (0, TRIAL_FAILED):
        sys.exit(f"error: {' '.join(command)} exited with {status}")
    return status == 0


def publish(to: Path) -> pages.Report:
    """The tables and charts come from the slim copy, so that anyone can make them again."""
    tables = ringlab("report", to, "--format", "markdown", "--plots", to)
    for chart in sorted(to.glob("*.svg")):
        if MINOR_CHART.search(chart.name):
            chart.unlink()
        else:
            chart.write_text(slim.chart(chart.read_text()))
            tables += f"\n![{chart.stem.replace('-', ' ')}]({chart.name})\n"
    (to / "README.md").write_text(f"# {to.name}\n\n{tables}")
    report: pages.Report = json.loads(ringlab("report", to, "--format", "json"))
    return report


def check(folder: Path) -> None:
    files = [path for path in folder.rglob("*") if path.is_file()]
    size = sum(path.stat().st_size for path in files)
    if size >= MOST_BYTES:
        sys.exit(
            f"error: the results take {size:,} bytes, which is over 2 MiB; run fewer rounds"
        )
    private = [f"{Path.cwd()}/", *(str(Path(own).resolve()) for own in sys.argv[2:3])]
    if (host := socket.gethostname()) != slim.HOST:
        # A host may be called "server", so its name counts only where ringlab would put one.
        private += [f'"host":"{host}"', f'"hostname":"{host}"', f"\n{host}, "]
    for path in files:
        data = path.read_bytes()
        text = (gzip.decompress(data) if path.suffix == ".gz" else data).decode()
        for words in private:
            if words in text:
                sys.exit(
                    f"error: {path.relative_to(folder)} has {words!r}; mend slim.py"
                )
    if not (folder / pages.HEADLINE_RUN / pages.HEADLINE_CHART).exists():
        sys.exit(
            f"error: there is no chart {pages.HEADLINE_CHART}; name another in pages.py"
        )


def measure_all(experiments: list[Path], work: Path, draft: Path) -> None:
    runs = {own: work / own.stem for own in experiments}
    if failed := [str(run) for own, run in runs.items() if not measure(own, run)]:
        sys.exit(
            f"error: trials failed in {', '.join(failed)}; remove those to measure them afresh"
        )
    for run in runs.values():
        slim.copy(run, draft / run.name, is_headline=run.name == pages.HEADLINE_RUN)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    experiments = sorted(EXPERIMENTS.glob("*.toml"))
    # The old results stay until all of the new ones are good.
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch) / "reference"
        if len(sys.argv) > 2:
            measure_all(experiments, Path(sys.argv[2]), draft)
        else:
            shutil.copytree(REFERENCE, draft, ignore=shutil.ignore_patterns("*.svg"))
        reports = {own.stem: publish(draft / own.stem) for own in experiments}
        (draft / "README.md").write_text(pages.index(reports))
        check(draft)
        readme = pages.with_headline(README.read_text(), reports[pages.HEADLINE_RUN])
        if REFERENCE.exists():
            shutil.rmtree(REFERENCE)
        shutil.copytree(draft, REFERENCE)
    README.write_text(readme)


if __name__ == "__main__":
    main()

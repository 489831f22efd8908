"""The index of the reference results, and the README's headline."""

import re
from typing import Any

Report = dict[str, Any]

HEADLINE_RUN = "backends"
HEADLINE_EXPERIMENT = "load per core"
HEADLINE_CHART = "load-per-core-receives-per-s-by-cores.svg"
MARKED = re.compile(r"(<!-- make results -->\n).*(<!-- end -->)", re.DOTALL)


def machine(report: Report) -> str:
    own = report["machine"]
    kind = "virtual CPUs" if own["virtualisation"]["hypervisor"] else "CPUs"
    linux = ".".join(own["kernel"].split(".")[:2])
    return f"{len(own['topology'])} {kind} ({own['cpu_model']}) with Linux {linux}"


def headline_row(report: Report, point: Report) -> str:
    against = "| baseline | |"
    for own in report["comparisons"]:
        is_of_point = (
            own["experiment"] == point["experiment"] and own["other"] == point["params"]
        )
        if is_of_point and own["metric"] == "receives_per_s" and own["verdict"]:
            ratio = f"{own['ratio']:.2f} ({own['low']:.2f}–{own['high']:.2f})"
            against = f"| {ratio} | {own['conclusion']} |"
    params, figures = point["params"], point["metrics"]
    return (
        f"| {params['cores']} | `{params['backend']}` "
        f"| {round(figures['receives_per_s'], -3):,.0f} "
        f"| {figures['cpu_per_op_ns'] / 1000:.1f} µs {against}"
    )


def with_headline(readme: str, report: Report) -> str:
    """The README with a new table and chart between its two marks."""
    points = [
        own
        for own in report["points"]
        if own["experiment"] == HEADLINE_EXPERIMENT and own["status"] == "ok"
    ]
    points.sort(key=lambda own: own["params"]["cores"])
    lines = [
        f"The UDP exchange over loopback, on {machine(report)}:",
        "",
        "| cores | backend | receives a second | CPU for each | against epoll (95%) | conclusion |",
        "| ---: | --- | ---: | ---: | ---: | --- |",
        *(headline_row(report, own) for own in points),
        "",
        f"![Receives a second by cores](results/reference/{HEADLINE_RUN}/{HEADLINE_CHART})",
        "",
        "Rates are medians, and ratios are [paired by round](docs/reference/statistics.md), so the two can differ.",
        "Each dot is a trial, and a cross marks a point that the machine couldn't run. The",
        "[reference results](results/reference/README.md) have the other workloads, and the runs themselves.",
        "",
    ]
    rewritten, marks = MARKED.subn(
        lambda found: found[1] + "\n".join(lines) + found[2], readme
    )
    if marks != 1:
        raise SystemExit(
            "error: README.md has lost the marks around its headline; put them back"
        )
    return rewritten


def index_row(name: str, report: Report) -> str:
    ran = [own for own in report["points"] if own["status"] == "ok"]
    warned = sum(1 for own in ran if own["notes"])
    return (
        f"| [{name}]({name}/README.md) | `{report['experiments'][0]['workload']}` "
        f"| {len(ran)} of {len(report['points'])} | {warned} |"
    )


def index(reports: dict[str, Report]) -> str:
    first = reports[HEADLINE_RUN]
    rows = "\n".join(index_row(name, report) for name, report in reports.items())
    return f"""# Reference results

`make results` wrote this folder from the [shipped experiments](../experiments), on
{machine(first)}, over loopback. It ran ringlab {first["version"]} ({first["commit"]})
on {first["started_at"][:10]}. [Method](../../docs/guides/method.md) says how far such figures carry.

| run | workload | points that this machine could run | of those, with warnings |
| --- | --- | ---: | ---: |
{rows}

Each folder is a run that ringlab reads:

```
ringlab report results/reference/backends --metrics all
ringlab compare results/reference/backends YOUR_RUN
```

To keep them small, the records have their histograms to two digits, so a percentile may be up to 1%
too high, and among the runs of the exchange only `{HEADLINE_RUN}` has any. They lack calibrations,
intervals, and the figures of each process and of each host CPU.
"""

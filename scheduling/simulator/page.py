"""Renders reports as one self-contained HTML page, with no script, font or link."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from html import escape
from importlib.resources import files
from itertools import accumulate

from cellwright.common.text import counted
from controlplane.foundation.pages.charts import Axis, Chart, Series, Tick, line_chart
from controlplane.foundation.pages.text import span
from scheduling.simulator.replay import Outcome
from scheduling.simulator.report import Figures, Report
from scheduling.simulator.wording import HEADERS, caption, cells, delay

Interval = tuple[float, float, float]  # from, to, and how many GPUs

_STEPS = 120
_TICK_SECONDS = [1, 10, 60, 300, 900, 3600, 10800, 21600] + [
    86400 * days for days in (1, 2, 5, 10, 30, 100, 365)
]


def render_page(reports: Sequence[Report], trace_name: str) -> str:
    first = reports[0].overall
    facts = [counted(first.jobs, "job"), counted(len(reports[0].queues), "queue")]
    policies = [(each.setup.policy.value, each.overall) for each in reports]
    by_queue = [
        f"<h2>By queue: {each.setup.policy}</h2><p>{escape(caption(each.setup))}</p>"
        + _table("Queue", each.queues.items())
        for each in reports
    ]
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Simulated replay of {escape(trace_name)}</title>
<style>{files(__package__).joinpath("page.css").read_text()}</style>
<h1>Simulated replay of {escape(trace_name)}</h1>
<p>{", ".join(facts)}, {counted(first.quota_gpus, "GPU")}. Every figure is simulated.
Delay is finish − submit − duration. Use is the share of the quota that was taken between the
first submission and the last; above 100% a queue borrowed.</p>
<h2>Overall</h2>
{_table("Policy", policies)}
<div class="charts">
{_figure(_timeline("GPUs in use", reports, _running, top=first.quota_gpus), reports)}
{_figure(_timeline("GPUs that waiting jobs ask for", reports, _waiting), reports)}
</div>
<h2>Mean delay by queue</h2>
{_legend(reports)}
{_delay_bars(reports)}
{"".join(by_queue)}
</html>
"""


def _table(heading: str, rows: Iterable[tuple[str, Figures]]) -> str:
    head = "".join(f"<th>{name}</th>" for name in [heading, *HEADERS])
    body = "".join(
        f'<tr><th scope="row">{escape(name)}</th><td>{"</td><td>".join(cells(figures))}</td></tr>'
        for name, figures in rows
    )
    return f'<div class="scroll"><table><thead><tr>{head}</tr></thead>{body}</table></div>'


def _legend(reports: Sequence[Report]) -> str:
    keys = "".join(
        f'<span><svg class="c{n}" width="26" height="10"><path class="line" d="M0,5h22"/></svg>'
        f"{report.setup.policy}</span>"
        for n, report in enumerate(reports)
    )
    return f'<p class="legend">{keys}</p>'


def _delay_bars(reports: Sequence[Report]) -> str:
    longest = max(each.mean_delay or 0 for report in reports for each in report.queues.values())
    rows = []
    for name in reports[0].queues:
        bars = ""
        for n, report in enumerate(reports):
            mean = report.queues[name].mean_delay
            width = 80 * (mean or 0) / (longest or 1)
            label = f"{delay(mean)} <small>{report.setup.policy}</small>"
            bars += f'<div><i class="c{n}" style="width:{width:.2f}%"></i>{label}</div>'
        rows.append(f"<dt>{escape(name)}</dt><dd>{bars}</dd>")
    return f'<dl class="bars">{"".join(rows)}</dl>'


def _running(outcome: Outcome) -> Iterator[Interval]:
    for attempt in outcome.attempts:
        yield attempt.start, attempt.end, outcome.job.gpus


def _waiting(outcome: Outcome) -> Iterator[Interval]:
    since = outcome.job.submit
    for attempt in outcome.attempts:
        yield since, attempt.start, outcome.job.gpus
        since = attempt.end


def _timeline(
    title: str,
    reports: Sequence[Report],
    intervals_of: Callable[[Outcome], Iterable[Interval]],
    top: float = 0,
) -> Chart:
    start = reports[0].start
    step = (max(report.end for report in reports) - start) / _STEPS or 1
    series = []
    for report in reports:
        intervals = (each for outcome in report.replay.outcomes for each in intervals_of(outcome))
        means = mean_by_step(intervals, start, step, _STEPS)
        points = [((n + 0.5) * step, mean) for n, mean in enumerate(means)]
        series.append(Series(report.setup.policy.value, points))
    return line_chart(
        title, series, unit="GPUs", axis=_elapsed_axis, between=(0, step * _STEPS), top=top
    )


def mean_by_step(
    intervals: Iterable[Interval], start: float, step: float, steps: int
) -> list[float]:
    """How many GPUs the intervals hold, on average, in each step of time."""
    changes = [0.0] * (steps + 2)
    for begin, end, gpus in intervals:
        for moment, change in ((begin, gpus), (end, -gpus)):
            # A change counts in part in its own step, and in full from the next one on.
            part, index = math.modf(min((moment - start) / step, steps))
            changes[int(index)] += change * (1 - part)
            changes[int(index) + 1] += change * part
    return [max(round(level, 6), 0) for level in accumulate(changes[:steps])]


def _elapsed_axis(start: float, end: float) -> Axis:
    gap = next((each for each in _TICK_SECONDS if end / each <= 7), math.ceil(end / 7))

    def place(seconds: float) -> float:
        return round(100 * seconds / end, 2)

    ticks = [Tick(place(at), span(at) if at else "0") for at in range(0, int(end) + 1, gap)]
    return Axis(place, ticks, lambda seconds: f"After {span(seconds)}")


def _figure(chart: Chart, reports: Sequence[Report]) -> str:
    parts = [
        f'<line x2="100%" y1="{tick.at}%" y2="{tick.at}%"/>'
        f'<text x="-8" y="{tick.at}%" dy="4" text-anchor="end">{tick.label}</text>'
        for tick in chart.y_ticks
    ]
    parts += [
        f'<text x="{tick.at}%" y="100%" dy="18" text-anchor="middle">{tick.label}</text>'
        for tick in chart.x_ticks
    ]
    lines = "".join(f'<path class="line {each.colour}" d="{each.line}"/>' for each in chart.shapes)
    parts.append(f'<svg viewBox="0 0 100 100" preserveAspectRatio="none">{lines}</svg>')
    parts += [
        f'<rect x="{each.left}%" width="{each.width}%" height="100%">'
        f"<title>{each.tip}</title></rect>"
        for each in chart.columns
    ]
    return (
        f"<figure><h2>{chart.title}</h2>{_legend(reports)}"
        f'<div class="plot"><svg role="img" aria-label="{chart.title}">{"".join(parts)}</svg></div>'
        "<figcaption>Time since the first submission</figcaption></figure>"
    )

"""`eegboard audit`."""

import json
import sys
import textwrap
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from eegboard._utils.markdown import sanitize_line
from eegboard.cli import options

if TYPE_CHECKING:
    from eegboard.benchmark.audit.record import Audit

app = typer.Typer()
LINE_WIDTH = 80


@app.command("audit")
@options.add_data_options
def audit_dataset(
    dataset: Annotated[str, Option(help="A name from `list`, moabb:NAME, a directory or a Python file.")],
    protocol: Annotated[str | None, Option(help="A name from `list`. Default: the dataset's first usual one.")] = None,
    methods: options.Methods = None,
    subjects: options.Subjects = None,
    sets: options.Sets = None,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
    out: options.Out = options.DEFAULT_OUT,
    as_json: options.Json = False,
    *,
    data_options: dict[str, Any],
) -> None:
    """Test whether the class can be told without the brain's response, and show what a method relies on."""
    from eegboard._utils.files import open_atomic_file
    from eegboard.benchmark.audit.run import audit_task
    from eegboard.benchmark.planning.request import build_tasks
    from eegboard.benchmark.planning.variants import expand_grid
    from eegboard.benchmark.results.store import check_writable
    from eegboard.leaderboard.site.audit_report import render_audit_report
    from eegboard.methods.registry import load_methods

    with redirect_stdout(sys.stderr):
        variants = expand_grid(load_methods(methods or []), options.parse_settings(sets), {})
        task = build_tasks([dataset], [protocol] if protocol else [], subjects, data_options)[0]
        task.prepare_trials()
        check_writable(out)
        audit = audit_task(task, out, variants, jobs, device)
    report_path = audit.get_path(out).with_suffix(".html")
    with open_atomic_file(report_path) as file:
        file.write(render_audit_report(audit).encode(errors="replace"))
    if as_json:
        print(json.dumps([probe.model_dump() for probe in audit.probes], indent=1))
    else:
        _print_summary(audit)
        print(f"Report: {report_path}")
    audited_names = {method.name for method, _ in variants}
    if any(name.split(" ")[0] in audited_names and parts[0].score is None for name, parts in audit.ablations.items()):
        raise typer.Exit(1)


def _print_summary(audit: "Audit") -> None:
    print(sanitize_line("; ".join([f"{audit.dataset} / {audit.protocol}", *audit.labels])))
    for probe in audit.probes:
        line = f"{probe.probe:<19}"
        if probe.score is not None and probe.interval and probe.chance:
            low, high = probe.interval
            line += f"{probe.score:.1%} [{low:.1%}, {high:.1%}], chance {probe.chance:.1%}: "
            line += "DETECTED" if probe.detected else "not detected"
        print(line.rstrip())
        if probe.detected or probe.score is None:
            print(textwrap.fill(sanitize_line(probe.message), LINE_WIDTH, initial_indent="  ", subsequent_indent="  "))
    for name, ablations in audit.ablations.items():
        print(sanitize_line(f"{name} ({audit.metric}):"))
        for ablation in ablations:
            outcome = sanitize_line(ablation.message) if ablation.score is None else f"{ablation.score:.1%}"
            print(f"  {ablation.name:<38}{outcome}")

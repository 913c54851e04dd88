"""An audit as one self-contained HTML page."""

import io
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from eegboard.benchmark.audit.record import Ablation, Audit

# Where each region is drawn on a head of radius 1, seen from above with the nose up.
REGION_POSITIONS: dict[str, Sequence[tuple[float, float]]] = {
    "frontal": [(0, 0.62)],
    "central": [(0, 0.12)],
    "temporal": [(-0.68, 0.05), (0.68, 0.05)],
    "parietal": [(0, -0.32)],
    "occipital": [(0, -0.72)],
}


def render_audit_report(audit: Audit) -> str:
    """Return the HTML of `audit`, with its figures inline."""
    template = files("eegboard.leaderboard.site.templates").joinpath("audit.html").read_text(encoding="utf-8")
    figures = {name: _draw_ablations(ablations, audit.metric) for name, ablations in audit.ablations.items()}
    return (
        Environment(autoescape=True, undefined=StrictUndefined)
        .from_string(template)
        .render(audit=audit, figures=figures)
    )


def _draw_ablations(ablations: Sequence[Ablation], metric: str) -> Markup:
    from matplotlib.figure import Figure

    percentages: dict[str, dict[str, float]] = {kind: {} for kind in ("overall", "region", "band", "time")}
    for ablation in ablations:
        if ablation.score is not None:
            percentages[ablation.kind][ablation.name] = 100 * ablation.score
    if not percentages["overall"]:
        return Markup()
    values = [value for scores in percentages.values() for value in scores.values()]
    limits = (min(values) - 2, max(values) + 2)
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    scalp_axes, *curve_axes = figure.subplots(1, 3)
    _draw_scalp_map(scalp_axes, percentages["region"], limits)
    for axes, kind in zip(curve_axes, ("band", "time"), strict=True):
        axes.plot(list(percentages[kind]), list(percentages[kind].values()), marker="o")
        axes.axhline(next(iter(percentages["overall"].values())), color="gray", linestyle="--", label="all data")
        axes.set(title=f"By {kind}", ylabel=f"{metric.replace('_', ' ')} (%)", ylim=limits)
        axes.tick_params(axis="x", labelrotation=30)
        axes.legend()
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return Markup(buffer.getvalue()[buffer.getvalue().index("<svg") :])  # Matplotlib draws text as paths


def _draw_scalp_map(axes: Any, percentages: dict[str, float], limits: tuple[float, float]) -> None:
    from matplotlib import colormaps
    from matplotlib.patches import Circle, Ellipse

    axes.add_patch(Circle((0, 0), 1, fill=False))
    axes.plot([-0.1, 0, 0.1], [0.99, 1.12, 0.99], color="black", linewidth=1)
    for region, percentage in percentages.items():
        color = colormaps["Blues"](0.65 * (percentage - limits[0]) / (limits[1] - limits[0]))
        for position in REGION_POSITIONS[region]:
            axes.add_patch(Ellipse(position, 0.58, 0.38, facecolor=color, edgecolor="gray"))
            axes.text(*position, f"{region}\n{percentage:.1f}", ha="center", va="center", fontsize=8)
    axes.set(title="By scalp region", xlim=(-1.15, 1.15), ylim=(-1.15, 1.15), aspect="equal")
    axes.axis("off")

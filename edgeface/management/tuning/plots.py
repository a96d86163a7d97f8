"""The report's plots, as SVG. They hold no names, so they can be stored."""

import io
import threading
from collections.abc import Callable, Sequence
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from edgeface.management.tuning.analysis import Analysis, Curve, Plot
from edgeface.vision.arrays import Floats

_MATED_COLOR, _NON_MATED_COLOR, _STRANGER_COLOR = "#1f6fb2", "#d1495b", "#8a5a00"
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "font.family": "sans-serif",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}
_PERCENT_FORMATTER = FuncFormatter(lambda share, _: f"{100 * share:g}%")
_style_lock = threading.Lock()  # Matplotlib's settings are global, and the console has threads.


def draw_site_plots(analysis: Analysis) -> list[Plot]:
    if not (analysis.site.refusals.trials or analysis.site.searches.trials or analysis.site.strangers.trials):
        return []
    return [*draw_score_plots(analysis), draw_det_plot([analysis])]


def draw_score_plots(analysis: Analysis) -> list[Plot]:
    return [
        _render_plot("Scores", lambda axes: _draw_histograms(axes, analysis)),
        _render_plot(
            "Both rates against the threshold, with their bounds", lambda axes: _draw_rates(axes, analysis)
        ),
    ]


def draw_det_plot(analyses: Sequence[Analysis]) -> Plot:
    return _render_plot("DET curve. A dot marks the threshold in use", lambda axes: _draw_det(axes, analyses))


def _render_plot(title: str, draw: Callable[[Axes], None]) -> Plot:
    svg = io.StringIO()
    with _style_lock, matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(5.4, 3.6))
        figure.subplots_adjust(left=0.14, right=0.96, bottom=0.13, top=0.85)
        axes = figure.add_subplot()
        draw(axes)
        axes.legend(loc="lower left", bbox_to_anchor=(-0.02, 1.0), ncols=2)
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return Plot(title, svg.getvalue())


def _compute_rates(curve: Curve) -> Floats:
    return np.asarray(np.divide(curve.errors, max(1, curve.trials)))


def _draw_threshold(axes: Axes, analysis: Analysis) -> None:
    threshold = analysis.site.threshold
    axes.axvline(threshold, color="#333333", linestyle="--", linewidth=1, label=f"Threshold {threshold:.3f}")


def _set_log_scale(axes: Axes, side: Literal["x", "y"], minimum: float) -> None:
    axes.set(**{f"{side}scale": "log", f"{side}lim": (minimum, 1.05)})
    axis = axes.xaxis if side == "x" else axes.yaxis
    axis.set_major_formatter(_PERCENT_FORMATTER)
    axis.set_minor_locator(NullLocator())


def _compute_axis_minimum(*curves: Curve) -> float:
    """Return a value below the lowest non-zero rate that `curves` can hold."""
    return 0.5 / max(100, *(curve.trials for curve in curves))


def _draw_histograms(axes: Axes, analysis: Analysis) -> None:
    site, thresholds = analysis.site, analysis.thresholds
    edges = np.arange(np.floor(thresholds[0] * 50), np.ceil(thresholds[-1] * 50) + 1) / 50
    groups = (
        ("Members", site.refusals, _MATED_COLOR),
        ("Against everyone else", site.searches, _NON_MATED_COLOR),
        ("Labelled strangers", site.strangers, _STRANGER_COLOR),
    )
    for name, curve, color in groups:
        if curve.trials:
            heights = np.abs(np.diff(np.interp(edges, thresholds, _compute_rates(curve))))
            axes.stairs(
                heights, edges, fill=True, alpha=0.55, color=color, label=f"{name} ({curve.trials:,})"
            )
    _draw_threshold(axes, analysis)
    axes.set(xlabel="Score", ylabel="Share of attempts")
    axes.yaxis.set_major_formatter(_PERCENT_FORMATTER)


def _draw_rates(axes: Axes, analysis: Analysis) -> None:
    site, thresholds = analysis.site, analysis.thresholds
    minimum = _compute_axis_minimum(site.searches, site.refusals)
    groups = (
        ("Members refused (FNIR)", site.compute_fnir, site.refusals, _MATED_COLOR),
        ("Strangers admitted (FPIR)", site.compute_fpir, site.searches, _NON_MATED_COLOR),
    )
    for name, compute_estimate, curve, color in groups:
        if curve.trials:
            estimates = [compute_estimate(index) for index in range(len(thresholds))]
            value, lower, upper = np.maximum(
                [[e.value or 0, e.lower, e.upper] for e in estimates], minimum / 10
            ).T
            axes.plot(thresholds, value, color=color, label=name)
            axes.fill_between(thresholds, lower, upper, color=color, alpha=0.15, linewidth=0)
    _draw_threshold(axes, analysis)
    axes.set(xlabel="Threshold", ylabel="Share of attempts")
    _set_log_scale(axes, "y", minimum)


def _draw_det(axes: Axes, analyses: Sequence[Analysis]) -> None:
    """A rate of zero is drawn on the axis."""
    left = _compute_axis_minimum(*(analysis.site.searches for analysis in analyses))
    bottom = _compute_axis_minimum(*(analysis.site.refusals for analysis in analyses))
    for analysis in analyses:
        site = analysis.site
        fpir, fnir = (
            (_compute_rates(site.searches) * site.growth).clip(left, 1),
            _compute_rates(site.refusals).clip(bottom),
        )
        marker_indices = (
            [analysis.get_index_below(site.threshold)]
            if site.searches.trials and site.refusals.trials
            else []
        )
        visible = slice(None if marker_indices else 0)
        axes.plot(
            fpir[visible],
            fnir[visible],
            marker="o",
            markevery=marker_indices,
            clip_on=False,
            label=analysis.template,
        )
    axes.set(xlabel="Strangers admitted (FPIR)", ylabel="Members refused (FNIR)")
    _set_log_scale(axes, "x", left)
    _set_log_scale(axes, "y", bottom)

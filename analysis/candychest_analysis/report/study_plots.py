"""The plots of the study reports."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from candychest_analysis.report.page import COLOURS, create_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PLOTTED_MEASURES = 40
MAX_SCATTER_PLOTS = 6


def plot_group_means(
    values: pd.DataFrame, groups: pd.Series, label: str, *, estimates: pd.DataFrame | None = None
) -> Figure:
    """Plot each participant as a dot, and each group's mean with its 95% confidence interval.

    `estimates`, indexed by group and column, replaces those by a model's estimate and its two bounds.
    """
    values = values.iloc[:, :MAX_PLOTTED_MEASURES]
    figure = create_figure(min(9.0, 3 + 0.9 * len(values.columns)), 3.6)
    axes = figure.add_subplot()
    grouped = list(values.groupby(groups))
    width = 0.7 / len(grouped)
    positions = np.arange(len(values.columns))
    handles = []
    for index, (group, group_values) in enumerate(grouped):
        colour, centres = COLOURS[index % len(COLOURS)], positions + (index - (len(grouped) - 1) / 2) * width
        offsets = np.linspace(-0.3, 0.3, len(group_values))[:, None] * width
        axes.plot(
            (centres + offsets).ravel(),
            group_values.to_numpy(float).ravel(),
            ".",
            color=colour,
            alpha=0.35,
            ms=4,
        )
        if estimates is None:
            means = group_values.mean()
            margin = special.stdtrit(group_values.count() - 1, 0.975) * group_values.sem()
        else:
            means, low, high = estimates.xs(group).loc[values.columns].to_numpy().T
            margin = [means - low, high - means]
        handles.append(
            axes.errorbar(centres, means, margin, fmt="o", color=colour, mec="black", capsize=4).lines[0]
        )
    names = escape_labels(values.columns)
    is_rotated = len(names) * max(map(len, names)) > 85
    axes.set_xticks(positions, names, rotation=40 * is_rotated, ha="right" if is_rotated else "center")
    axes.set(ylabel=escape_labels([label])[0], xlim=(-0.6, len(names) - 0.4))
    if len(grouped) > 1:
        group_names = escape_labels(name for name, _ in grouped)
        figure.legend(handles, group_names, loc="outside upper center", ncols=4, frameon=False)
    return figure


def plot_effect_sizes(post_hoc_tests: pd.DataFrame) -> Figure:
    """Plot Cohen's d with its confidence interval, for the largest effects."""
    rows = post_hoc_tests.loc[post_hoc_tests["d"].abs().nlargest(MAX_PLOTTED_MEASURES).index].dropna(
        subset="d"
    )
    pairs = [f"{row.first} − {row.second}" for row in rows.itertuples()]
    if len(set(pairs)) == 1:
        return plot_intervals(rows, rows["measure"], "d", f"Cohen's d of {pairs[0]}, with its 95% interval")
    labels = (f"{measure}: {pair}" for measure, pair in zip(rows["measure"], pairs, strict=True))
    return plot_intervals(rows, labels, "d", "Cohen's d, with its 95% interval")


def plot_intervals(rows: pd.DataFrame, labels: Iterable[str], column: str, axis_label: str) -> Figure:
    """Draw a forest plot of `column`, with the bounds from its `_low` and `_high` columns."""
    figure = create_figure(8, 1.2 + 0.24 * len(rows))
    figure.set_layout_engine("constrained", w_pad=0.15)  # the width of long labels varies with the dpi
    axes = figure.add_subplot()
    positions = -np.arange(len(rows))
    axes.hlines(positions, rows[f"{column}_low"], rows[f"{column}_high"], color=COLOURS[0])
    axes.plot(rows[column], positions, "o", color=COLOURS[0])
    axes.axvline(0, color="grey", lw=0.8)
    axes.set_yticks(positions, escape_labels(labels, 60))
    axes.set_ylim(0.3 - len(rows), 0.7)
    axes.set_xlabel(axis_label, parse_math=False)
    return figure


def plot_scatter_grid(pairs: Sequence[tuple[pd.Series, pd.Series]], groups: pd.Series | None) -> Figure:
    """Plot each of `pairs`, as x and y, with a colour for each group."""
    column_count = min(3, len(pairs))
    row_count = -(-len(pairs) // column_count)
    figure = create_figure(1 + 2.7 * column_count, 0.6 + 2.6 * row_count)
    groups = pd.Series("", pairs[0][0].index) if groups is None else groups
    for index, (x, y) in enumerate(pairs):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        for colour, (_, members) in zip(cycle(COLOURS), x.groupby(groups)):
            axes.plot(members, y[members.index], "o", color=colour, alpha=0.7, ms=4)
        x_label, y_label = escape_labels([x.name, y.name])
        axes.set(xlabel=x_label, ylabel=y_label)
    if len(names := sorted(groups.unique())) > 1:
        figure.legend(axes.lines, escape_labels(names), loc="outside upper center", ncols=4, frameon=False)
    return figure


def plot_mismatch_histogram(fractions: dict[str, pd.Series]) -> Figure:
    """Plot a histogram of the recordings' fractions of differing points, per pair of runs."""
    figure = create_figure(8, 2.8)
    axes = figure.add_subplot()
    percents = [100 * values[values > 0] for values in fractions.values()]
    max_percent = max((values.max() for values in percents if len(values)), default=1)
    colours = [COLOURS[index % len(COLOURS)] for index in range(len(fractions))]
    axes.hist(
        percents,
        bins=np.linspace(0, max_percent, 16).tolist(),
        color=colours,
        label=list(fractions),
        rwidth=0.9,
    )
    axes.set(xlabel="differing points (%), where there are any", ylabel="recordings")
    axes.locator_params(axis="y", integer=True)
    axes.legend(frameon=False)
    return figure


def plot_bland_altman(first: pd.DataFrame, second: pd.DataFrame, limits: pd.DataFrame) -> Figure:
    """Plot the difference between two runs against their mean, per measure."""
    column_count = min(4, len(first.columns))
    row_count = -(-len(first.columns) // column_count)
    figure = create_figure(3 + 1.5 * column_count, 0.7 + 1.9 * row_count)
    for index, measure in enumerate(first.columns):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        axes.plot(
            (first[measure] + second[measure]) / 2, first[measure] - second[measure], ".", color=COLOURS[0]
        )
        for line, style in (("bias", "-"), ("limit_low", ":"), ("limit_high", ":")):
            axes.axhline(limits.loc[measure, line], color=COLOURS[3], ls=style, lw=1)
        axes.set_title(escape_labels([measure])[0], fontsize=10, loc="right")
        _reduce_ticks(axes)
    figure.supxlabel("mean of runs 1 and 2", fontsize=10)
    figure.supylabel("run 1 − run 2", fontsize=10)
    return figure


def plot_ambiguity_scatter(scores: pd.DataFrame, groups: pd.Series, max_nats: float) -> Figure:
    """Plot each participant's distinctiveness against ambiguity and against the uncorrected estimate."""
    figure = create_figure(9, 3.8)
    score_axes, correction_axes = figure.subplots(1, 2)
    handles, names = [], []
    for index, (name, group_scores) in enumerate(scores.groupby(groups)):
        style = {"marker": "o", "ls": "", "color": COLOURS[index % len(COLOURS)], "alpha": 0.8, "ms": 5}
        handles += score_axes.plot(group_scores["ambiguity"], group_scores["distinctiveness"], **style)
        correction_axes.plot(
            group_scores["uncorrected_distinctiveness"], group_scores["distinctiveness"], **style
        )
        names.append(name)
    correction_axes.axvline(max_nats, color="grey", ls=":")
    correction_axes.annotate(
        " the most possible", (max_nats, 0.02), xycoords=("data", "axes fraction"), rotation=90, color="grey"
    )
    for axes, name in ((score_axes, "ambiguity"), (correction_axes, "uncorrected distinctiveness")):
        axes.set(
            xlabel=f"{name} (nats)",
            ylabel="distinctiveness (nats)",
            ylim=(-0.04 * max_nats, 1.04 * max_nats),
        )
    figure.legend(handles, escape_labels(names), loc="outside upper center", ncols=4, frameon=False)
    return figure


def _reduce_ticks(axes: Axes) -> None:
    axes.locator_params(nbins=3)
    axes.ticklabel_format(scilimits=(-2, 4))
    axes.tick_params(labelsize=8)
    for axis in (axes.xaxis, axes.yaxis):
        axis.get_offset_text().set_fontsize(8)


def escape_labels(names: Iterable[object], max_length: int = 45) -> list[str]:
    """Truncate user-defined labels to fit the plot, and escape `$` so that it does not start mathtext."""
    return [str(name)[:max_length].replace("$", r"\$") for name in names]

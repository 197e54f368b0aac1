"""The report of `train evaluate`, `train fit` and `train compress`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from candychest_analysis.report.page import COLOURS, create_figure, write_page
from candychest_analysis.training.results import TrainEvaluateResult
from candychest_analysis.training.scores import MIN_PEOPLE_FOR_GAP

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def write_expression_model_report(
    path: Path, result: TrainEvaluateResult, validation_losses: Sequence[float] = ()
) -> None:
    """Write the report to `path`, with a learning curve if there are `validation_losses`."""
    write_page(
        path,
        "expression_model.html",
        title=f"Expression model: {result['name']}",
        result=result,
        confusion=_draw_confusion_matrix(pd.DataFrame.from_dict(result["confusion"], orient="index")),
        learning_curve=_draw_learning_curve(validation_losses) if validation_losses else None,
        min_people=MIN_PEOPLE_FOR_GAP,
    )


def _draw_confusion_matrix(counts: pd.DataFrame) -> Figure:
    figure = create_figure(7.5, 1.0 + 0.45 * len(counts))
    axes = figure.subplots()
    proportions = counts.div(counts.sum(axis="columns"), axis="index").to_numpy()
    axes.imshow(proportions, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for row, cells in enumerate(counts.to_numpy()):
        for column, count in enumerate(cells):
            colour = "white" if proportions[row, column] > 0.55 else "black" if count else "#999999"
            axes.text(column, row, str(count), ha="center", va="center", color=colour)
    axes.set_xticks(range(counts.shape[1]), counts.columns)
    axes.set_yticks(range(len(counts)), counts.index)
    axes.set(xlabel="Read by the model as", ylabel="Labelled")
    return figure


def _draw_learning_curve(losses: Sequence[float]) -> Figure:
    figure = create_figure(7.5, 2.4)
    axes = figure.subplots()
    axes.plot(losses, marker="o", color=COLOURS[0])
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="Epoch", ylabel="Validation loss")
    return figure

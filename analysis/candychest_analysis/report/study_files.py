"""The output files of a study command: one page, and one CSV file per table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from candychest_analysis.report.page import save_figure, write_page
from candychest_analysis.report.study_page import ReportSection
from candychest_analysis.study.result_types import ReportFiles, SummaryFields
from candychest_analysis.study.results import TABLE_NAMES, StudyResults
from candychest_analysis.study.sources import KEY_COLUMNS, StudySource, select_row_sources
from candychest_common.errors import InputError
from candychest_common.files import prepare_output_file
from candychest_common.tables.reader import write_table
from candychest_recordings.outputs.record import Content
from candychest_recordings.outputs.sources import DataSource
from candychest_recordings.outputs.transaction import OutputTransaction

MAX_EXPANDED_ROWS = 25
MAX_DISPLAYED_ROWS = 1000
FIGURE_NAMES = {
    "compare": ("means", "effect_sizes"),
    "mixed": ("means", "coefficients"),
    "correlate": ("correlations", "scatter"),
    "reliability": ("visits", "halves"),
    "timecourse": ("means", "clusters", "growth_curves"),
}
FIGURE_SUFFIXES = (".pdf", ".svg", ".png")
TITLES = {
    "mixed": "Mixed-effects model",
    "correlate": "Correlations",
    "reliability": "Reliability of the features",
    "timecourse": "Time course",
    "compare": "Group comparison",
    "ambiguity": "Ambiguity of expressions",
    "retest": "Test–retest reliability",
}


class StudyReportWriter:
    """Writes the files of `command` in one transaction.

    Enter it before the analysis, so that a file that would be replaced is reported at once.
    """

    def __init__(self, directory: str | Path, command: str, *, overwrite: bool) -> None:
        directory, self._title = Path(directory), TITLES[command]
        if directory.is_file():
            raise InputError(f"`out` must be a directory, but {directory} is a file.")
        self._page_path = prepare_output_file(directory / f"{command}.html", overwrite=overwrite)
        self._table_paths = {
            name: prepare_output_file(directory / f"{command}_{name}.csv", overwrite=overwrite)
            for name in TABLE_NAMES[command]
        }
        self._figure_paths = {
            (name, suffix): prepare_output_file(directory / f"{command}_{name}{suffix}", overwrite=overwrite)
            for name in FIGURE_NAMES.get(command, ())
            for suffix in FIGURE_SUFFIXES
        }
        self._transaction = OutputTransaction(directory, "study", overwrite=overwrite)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        self._transaction.__exit__(error_type, *details)
        if error_type is None:
            for path in (*self._table_paths.values(), *self._figure_paths.values()):
                if path.name not in self._transaction.file_names:
                    path.unlink(missing_ok=True)  # an earlier run's file would be mistaken for this run's

    def create_scratch_directory(self, sources: Sequence[DataSource]) -> Path:
        return self._transaction.create_scratch_directory(sources)

    def write(self, results: StudyResults[SummaryFields], sections: Sequence[ReportSection]) -> ReportFiles:
        """Stage the files, and return the paths that they have once the writer has exited."""
        files = []
        for name, path in self._table_paths.items():
            if name in results.tables and not (table := results.tables[name]).empty:
                key_column = KEY_COLUMNS.get(name)
                if key_column and (sources := select_row_sources(table, key_column, results.sources)):
                    staged_path = self._transaction.create_file(path.name, sources, key_column=key_column)
                else:
                    staged_path = self._create_statistics_file(path.name, results.sources)
                write_table(table, staged_path)
                files.append(path)
        figures = {section.figure_name: section.figure for section in sections}
        for (name, _), path in self._figure_paths.items():
            if (figure := figures.get(name)) is not None:
                save_figure(figure, self._create_statistics_file(path.name, results.sources))
                files.append(path)
        write_page(
            self._create_statistics_file(self._page_path.name, results.sources),
            "study.html",
            title=self._title,
            summary=results.fields["summary"],
            notes=results.fields["warnings"],
            sections=sections,
            files=[path.name for path in files],
            max_expanded_rows=MAX_EXPANDED_ROWS,
            max_displayed_rows=MAX_DISPLAYED_ROWS,
        )
        return {"report": str(self._page_path), "files": list(map(str, files))}

    def _create_statistics_file(self, name: str, sources: Sequence[StudySource]) -> Path:
        return self._transaction.create_file(
            name, [each.source for each in sources], content=Content.STATISTICS
        )

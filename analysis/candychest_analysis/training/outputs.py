"""The files of one `train` command, recorded by person so that a withdrawal reaches them."""

from pathlib import Path

import pandas as pd

from candychest_common.files import prepare_output_file
from candychest_common.tables.reader import write_table
from candychest_recordings.outputs.record import Content
from candychest_recordings.outputs.sources import DataSource
from candychest_recordings.outputs.transaction import OutputTransaction

MODEL_NAME, REPORT_NAME = "model.onnx", "report.html"
PREDICTIONS_NAME, SPLIT_NAME = "predictions.csv", "split.csv"


class TrainingOutputs(OutputTransaction):
    """`image_source` is the label table or image directory, and `base_model` the model that is adapted."""

    def __init__(
        self,
        directory: str | Path,
        image_source: str | Path,
        *,
        overwrite: bool,
        base_model: str | Path | None = None,
    ) -> None:
        super().__init__(Path(directory), "expression model results", overwrite=overwrite)
        self._image_source = Path(image_source)
        self._model_sources = [DataSource.from_file(base_model)] if base_model else []
        self._sources: dict[str, DataSource] = {}  # by person

    def prepare_paths(self, *names: str) -> list[Path]:
        """Return the final paths of `names`. It fails before a long computation if one cannot be written."""
        return [prepare_output_file(self.directory / name, overwrite=self._overwrite) for name in names]

    def register_people(self, images: pd.DataFrame) -> list[DataSource]:
        """Set whose faces the outputs derive from, and return their sources."""
        table_source = DataSource.from_file(self._image_source) if self._image_source.is_file() else None
        first_files = images[images["person"] != images["file"]].groupby("person")["file"].first()
        self._sources = {
            person: (table_source or DataSource.from_file(file)).with_participant(person).with_row_key(person)
            for person, file in zip(first_files.index, first_files, strict=True)
        }
        return list(self._sources.values())

    def create_model_file(self, name: str = MODEL_NAME) -> Path:
        return self.create_file(name, [*self._sources.values(), *self._model_sources], content=Content.MODEL)

    def create_report_file(self) -> Path:
        return self.create_file(REPORT_NAME, list(self._sources.values()), content=Content.STATISTICS)

    def write_image_table(self, name: str, table: pd.DataFrame, *, float_format: str | None = None) -> None:
        sources = [self._sources[person] for person in table["person"].unique() if person in self._sources]
        write_table(table, self.create_file(name, sources, key_column="person"), float_format=float_format)

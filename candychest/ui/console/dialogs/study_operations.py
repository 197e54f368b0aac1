"""The forms for the operations on a study. An empty field leaves its parameter at the API's default."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtWidgets import QWidget

from candychest.ui.console.context import ConsoleContext
from candychest.ui.console.dialogs.operation import FormFields, OperationDialog
from candychest.ui.console.views.fields import (
    MODEL_FILTER,
    TABLE_FILTER,
    YAML_FILTER,
    YES_NO,
    CheckField,
    ChoiceField,
    ComboField,
    NumberField,
    PathField,
    TextField,
)
from candychest.ui.console.views.participant_form import (
    ASSENT_QUESTION,
    PERMISSION_QUESTIONS,
    ParticipantFields,
    create_permission_fields,
)
from candychest_recordings.paths import get_session_name

EXPORT_FORMATS = {
    "CSV tables": "csv",
    "SPSS tables": "spss",
    "BIDS": "bids",
    "XDF": "xdf",
    "FaceReader logs": "facereader",
    "Face video": "video",
    "Microphone audio": "audio",
}
TIMECOURSE_MEASURES = {
    "Looking at faces (often too small for webcam gaze)": "*_face",
    "Looking at the chests": "chest*",
    "Looking at the entrance": "entrance",
    "Pupil size": "pupil",
    "Happy expression": "happy",
    "Valence of the expression": "valence",
}
TIMECOURSE_EVENTS = {
    "A question": "question",
    "The start of a trial": "trial_start",
    "The outcome of a trial": "outcome",
    "The fixed win or loss": "fixed_outcome",
    "A gaze cue": "gaze_cue",
    "A name call": "name_call",
}
ELAN_FILTER = "ELAN files (*.eaf)"
OUTPUTS_DIRECTORY_NAME = "outputs"


def _create_optional_list(*values: str) -> ComboField:
    return ComboField({"As the file says": None} | {value: value for value in values})


class StudyDialogFactory:
    """Creates the dialogs for the sessions at `paths`, which belong to the groups `group_names`."""

    def __init__(
        self, parent: QWidget, context: ConsoleContext, paths: Sequence[Path], group_names: Sequence[str]
    ) -> None:
        self._parent, self._context, self._paths, self._group_names = (
            parent,
            context,
            list(paths),
            group_names,
        )
        self._count_text = f"{len(paths)} session{'s' * (len(paths) != 1)}"

    def create_analysis_dialog(self) -> OperationDialog:
        fields: FormFields = {
            "model": ("Risk model", self._create_model_field("none: measures, but no level")),
            **self._create_group_fields("label"),
            "typical": ("Typical group", self._create_group_list("None")),
            "out": ("Output", PathField("directory", editor=TextField("beside the sessions"))),
            "overwrite": ("Overwrite", CheckField("Replace files that exist")),
        }
        description = "Each session gets a report. Several also get a cohort report and a feature table."
        title = f"Analyse {self._count_text}"
        return OperationDialog(self._parent, title, description, "analyse", fields, arguments=self._paths)

    def create_export_dialog(self) -> OperationDialog:
        fields: FormFields = {
            "format": ("Format", ComboField(EXPORT_FORMATS)),
            "notes": ("Notes", CheckField("Include notes and annotation codes, which may name people")),
            "dates": ("Dates", CheckField("Include each session's date")),
            **self._create_output_fields("export"),
        }
        description = "A session whose consent does not allow the export is left out, and listed."
        title = f"Export {self._count_text}"
        return OperationDialog(
            self._parent, title, description, "export", fields, arguments=self._paths, required=["out"]
        )

    def create_fit_dialog(self) -> OperationDialog:
        fields: FormFields = {
            **self._create_label_fields(),
            "sensitivity": ("Sensitivity", NumberField(float, "0.9")),
            "specificity": ("Specificity", NumberField(float, "0.9")),
            "prevalence": ("Prevalence", NumberField(float, "0.03")),
            **self._create_output_fields("model.json", MODEL_FILTER),
        }
        return OperationDialog(
            self._parent,
            f"Fit a risk model on {self._count_text}",
            "The model is validated by nested cross-validation, and gives levels only if it passes.",
            "risk_fit",
            fields,
            arguments=[self._paths],
            required=["labels", "label", "positive", "out"],
        )

    def create_validation_dialog(self) -> OperationDialog:
        fields: FormFields = {
            "model": ("Risk model", self._create_model_field("")),
            **self._create_label_fields(),
            "new_children": (
                "New children",
                CheckField("IDs on which it was fitted are other children here"),
            ),
            **self._create_output_fields("validation"),
        }
        return OperationDialog(
            self._parent,
            f"Validate a risk model on {self._count_text}",
            "The model stays as it is, and is tested on children on whom it was not fitted.",
            "risk_validate",
            fields,
            fixed_options={"source": self._paths},
            required=["model", "labels", "label", "positive", "out"],
        )

    def create_handout_dialog(self) -> OperationDialog:
        fields: FormFields = {
            "model": ("Risk model", self._create_model_field("")),
            "next_steps": ("Next steps", TextField("whom the family can contact")),
            "prevalence": (
                "Prevalence",
                NumberField(float, "among the children whom you test, such as 0.03"),
            ),
            **self._create_output_fields("parent pages"),
        }
        language = self._context.lab.language
        return OperationDialog(
            self._parent,
            f"Write parents' pages for {self._count_text}",
            "Each page explains a child's level in plain words, and can be printed.",
            "risk_handout",
            fields,
            fixed_options={"source": self._paths, "language": language},
            required=["model", "out"],
        )

    def create_comparison_dialog(self) -> OperationDialog:
        features = ComboField({"Every feature": "all", "Mean emotions of the face": None}, editable=True)
        fields: FormFields = {
            **self._create_group_fields("group"),
            "features": ("Features", features),
            "covariate": ("Covariate", TextField("such as age_months")),
            **self._create_output_fields("comparison"),
        }
        return OperationDialog(
            self._parent,
            f"Compare groups on {self._count_text}",
            "Features and covariates can be lists of names, separated by commas.",
            "study_compare",
            fields,
            arguments=self._paths,
            required=["labels", "out"],
        )

    def create_timecourse_dialog(self) -> OperationDialog:
        fields: FormFields = {
            "value": ("Measure", ComboField(TIMECOURSE_MEASURES, editable=True)),
            "event": ("Time 0", ComboField(TIMECOURSE_EVENTS, editable=True)),
            "where": ("Only events with", TextField("such as topic=choice")),
            "within": ("Conditions", TextField("a field of the event, such as visitor")),
            **self._create_group_fields("group"),
            "start_s": ("Start (s)", NumberField(float, "from time 0")),
            "end_s": ("End (s)", NumberField(float, "from time 0")),
            "bin_s": ("Bin width (s)", NumberField(float, "0.1")),
            "aois": ("AOI file", PathField("open", YAML_FILTER, TextField("only for imported recordings"))),
            **self._create_output_fields("time course"),
        }
        return OperationDialog(
            self._parent,
            f"Time course of {self._count_text}",
            "The measure can be any area of interest (AOI), emotion or action unit, and time 0 any kind of "
            "marker. The figures are also written as PDF, SVG and PNG.",
            "study_timecourse",
            fields,
            arguments=self._paths,
            required=["value", "event", "out"],
        )

    def create_agreement_dialog(self) -> OperationDialog:
        fields: FormFields = {
            "coders": ("Coders", TextField("two IDs, such as AB,CD; AB,model compares with the face model")),
            "bin_s": ("Bin width (s)", NumberField(float, "0.1")),
            "tolerance_s": ("Onset tolerance (s)", NumberField(float, "1")),
            **self._create_output_fields("agreement"),
        }
        return OperationDialog(
            self._parent,
            f"Inter-rater agreement on {self._count_text}",
            "Cohen's kappa by time and by event, over the sessions that both coders have coded.",
            "study_agreement",
            fields,
            arguments=self._paths,
            required=["coders"],
        )

    def create_elan_export_dialog(self) -> OperationDialog:
        (path,) = self._paths
        return OperationDialog(
            self._parent,
            f"Export the annotations of {path.name}",
            "The ELAN file holds the annotations that have a code, without their notes.",
            "elan_export",
            self._create_output_fields(f"{get_session_name(path)}.eaf", ELAN_FILTER),
            arguments=[path],
            required=["out"],
        )

    def create_elan_import_dialog(self) -> OperationDialog:
        (path,) = self._paths
        fields: FormFields = {
            "file": ("ELAN file", PathField("open", ELAN_FILTER)),
            "coder": ("Coder ID", TextField("each tier's annotator")),
        }
        return OperationDialog(
            self._parent,
            f"Import annotations into {path.name}",
            "The annotations that the session lacks are added. None is removed.",
            "elan_import",
            fields,
            arguments=[path],
            required=["file"],
        )

    def create_import_dialog(self) -> OperationDialog:
        participant = ParticipantFields()
        source_fields: FormFields = {
            "source": ("Source", PathField("open", editor=TextField("tracker file, XDF or video"))),
            "video": ("Video", PathField("open", editor=TextField("to go with a tracker file"))),
            "gaze": ("Gaze", PathField("open", editor=TextField("to go with a video"))),
            "video_start_s": ("Video start (s)", NumberField(float, "0")),
            "screen_px": ("Screen (px)", TextField("such as 1920x1080")),
            "screen_mm": ("Screen (mm)", TextField("such as 531x299")),
            "distance_mm": ("Distance (mm)", NumberField(float, "such as 720")),
            "recording": ("Recording", TextField("if the file holds several")),
            "gaze_stream": ("Gaze stream", TextField("if an XDF holds several")),
            **{
                f"{name}_column": (f"{name.capitalize()} column", TextField("only for an unknown table"))
                for name in ("time", "x", "y", "valid")
            },
            "time_unit": ("Time unit", _create_optional_list("s", "ms", "us")),
            "units": ("Units", _create_optional_list("px", "fraction", "deg")),
            "origin": ("Origin", _create_optional_list("top-left", "centre")),
        }
        participant_fields: FormFields = {
            **dict(zip(("participant", "age_months", "sex", "visit"), participant.rows.items(), strict=True)),
            "consent_form": ("Consent form version", TextField()),
            "assent": (ASSENT_QUESTION, ChoiceField(YES_NO)),
            **{
                f"allow_{name}": (PERMISSION_QUESTIONS[name], field)
                for name, field in create_permission_fields().items()
            },
        }
        dialog = OperationDialog(
            self._parent,
            "Import a recording",
            "The recording becomes a session of this study. The original file stays as it is.",
            "import_session",
            source_fields,
            participant_fields,
            fixed_options={"out": self._context.lab.storage.folder},
            required=["source", "participant"],
        )
        dialog.setMinimumWidth(1000)
        return dialog

    def _create_model_field(self, placeholder: str) -> PathField:
        field = PathField("open", MODEL_FILTER, TextField(placeholder))
        field.set_value(self._context.preferences.risk_model)
        return field

    def _create_group_fields(self, column_parameter: str) -> FormFields:
        preferences = self._context.preferences
        table, column = PathField("open", TABLE_FILTER), TextField("group")
        table.set_value(preferences.labels_file)
        column.set_value(preferences.group_column)
        return {"labels": ("Group table", table), column_parameter: ("Group column", column)}

    def _create_group_list(self, default_label: str) -> ComboField:
        return ComboField({default_label: None} | {name: name for name in self._group_names}, editable=True)

    def _create_label_fields(self) -> FormFields:
        return {
            **self._create_group_fields("label"),
            "positive": ("Autistic group", self._create_group_list("")),
            "negative": ("Comparison group", self._create_group_list("Everybody else")),
        }

    def _create_output_fields(self, name: str, file_filter: str = "") -> FormFields:
        """With `file_filter` the output is one file, and otherwise a directory."""
        field = PathField("save", file_filter) if file_filter else PathField("directory")
        field.set_value(self._context.lab_file.parent / OUTPUTS_DIRECTORY_NAME / name)
        return {"out": ("Output", field), "overwrite": ("Overwrite", CheckField("Replace files that exist"))}

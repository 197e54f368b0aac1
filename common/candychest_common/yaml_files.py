"""The reader of user-written YAML. Its errors name the file, the line and the remedy."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import yaml
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from candychest_common.errors import InputError, format_suggestion
from candychest_common.files import read_text
from candychest_common.normalisation import normalise_name

MAX_YAML_BYTES = 1_000_000
MAX_YAML_DEPTH = 20
MAX_YAML_VALUES = 20_000  # with aliases expanded; a string counts once more per 100 characters

_SYNTAX_HINTS = {  # keyed by a substring of PyYAML's message
    "'\\t'": "indent with spaces, not tabs",
    "'`'": "remove the lines of backticks that were copied with it",
    "escape": "write a path with backslashes without double quotes",
    "mapping values": "check the indent, and the space after each colon, here and in the line above",
    "<block": "check the indent, here and in the line above",
}


class YamlModel(BaseModel):
    """The base of every model read from YAML. It rejects unknown keys, and normalises their spelling."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _normalise_input(cls, raw_values: object) -> object:
        if not isinstance(raw_values, dict):
            return raw_values
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        values = {}
        for key, value in raw_values.items():
            name = normalise_name(key)
            if name not in fields or name in values:
                message = (
                    "is a duplicate key."
                    if name in values
                    else f"is not a key here; {format_suggestion(name, fields)}"
                )
                raise PydanticCustomError("key", "'{key}' {problem}", {"key": str(key), "problem": message})
            values[name] = _coerce_value(value, fields[name].annotation)
        return values


def _coerce_value(value: object, annotation: object) -> object:
    """Normalise curly quotes, a decimal comma, the letter case of a choice, and a list without brackets."""
    if isinstance(value, int) and Path in (annotation, *get_args(annotation)):
        return str(value)  # a directory named after a year
    if not isinstance(value, str):
        return value
    if get_origin(annotation) is tuple and get_args(annotation)[-1] is Ellipsis:
        return [item.strip() for item in value.split(",")]
    value = re.sub("^[“„\u2018]([^“”]*)[”“’]$", r"\1", value)  # TextEdit and Word insert curly quotes
    for candidate_type in (annotation, *get_args(annotation)):
        if candidate_type is Path and re.search(r"[\x00-\x1f]", value):
            raise ValueError(
                "inside double quotes, a backslash starts an escape sequence; leave the quotes out"
            )
        if candidate_type is float and re.fullmatch(r"-?(0,\d+|\d+,(\d{1,2}|\d{4,}))", value):
            return value.replace(",", ".")
        if get_origin(candidate_type) is Literal:
            return next(
                (
                    choice
                    for choice in get_args(candidate_type)
                    if normalise_name(choice) == normalise_name(value)
                ),
                value,
            )
    return value


class _YamlLoader(yaml.SafeLoader):
    """A loader with fewer implicit types: `no`, `007`, `1:30` and dates stay strings for the model."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


for _tag, _pattern in {
    "null": r"|~|null|Null|NULL",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9]\d{0,17})",
    "float": r"[-+]?(\d+\.\d*|\.\d+)([eE][-+]?\d+)?",
    "merge": r"<<",
}.items():
    _YamlLoader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"^(?:{_pattern})$"), None)


def read_yaml[Model](path: str | Path, model: type[Model]) -> Model:
    """Read `path` as an instance of `model`: a `YamlModel` class, or any type that pydantic validates."""
    return parse_yaml(read_text(path, max_bytes=MAX_YAML_BYTES), model, source=str(path))


def parse_yaml[Model](text: str, model: type[Model], *, source: str) -> Model:
    """Parse `text` as an instance of `model`. `source` names the text in error messages."""
    if text.startswith("{\\rtf"):
        raise InputError(f"{source} was saved as rich text; in TextEdit, choose Format, Make Plain Text.")
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # inserted by web pages and word processors
    if len(text) > MAX_YAML_BYTES:
        raise InputError(f"{source} is longer than the limit of {MAX_YAML_BYTES / 1e6:g} MB.")
    try:
        _validate_limits(text, source)
        loader = _YamlLoader(text)
        root = loader.get_single_node()
        _validate_unique_keys(root, source)
        values = loader.construct_document(root) if root else {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        message = next(
            (hint for substring, hint in _SYNTAX_HINTS.items() if substring in str(error.problem)),
            error.problem,
        )
        raise InputError(f"{source}, line {line}: this is not valid YAML ({message}).") from None
    except (
        yaml.YAMLError,
        ValueError,
        LookupError,
        AttributeError,
    ) as error:  # raised for tags, as `!!bool x`
        raise InputError(f"{source} is not valid YAML ({str(error).splitlines()[0]}).") from None
    try:
        return TypeAdapter(model).validate_python(values)
    except ValidationError as error:
        raise InputError(f"{source}, {_format_validation_error(error.errors()[0], root)}") from None


def _validate_limits(text: str, source: str) -> None:
    """Reject deep nesting and exponential alias expansion from parser events, before nodes are built."""
    value_count = 0
    open_collections: list[tuple[str | None, int]] = []
    anchor_sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, _YamlLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, value_count))
            if event.anchor:
                anchor_sizes[event.anchor] = MAX_YAML_VALUES  # a recursive alias expands without bound
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start_count = open_collections.pop()
            anchor_sizes[anchor] = value_count - start_count
        elif isinstance(event, yaml.ScalarEvent):
            anchor_sizes[event.anchor] = 1 + len(event.value) // 100
            value_count += len(event.value) // 100
        value_count += anchor_sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_collections) > MAX_YAML_DEPTH:
            raise InputError(f"{source} is nested deeper than the limit of {MAX_YAML_DEPTH} levels.")
        if value_count > MAX_YAML_VALUES:
            raise InputError(
                f"{source} holds more than the limit of {MAX_YAML_VALUES:,} values, aliases included."
            )


def _validate_unique_keys(node: yaml.Node | None, source: str) -> None:
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _validate_unique_keys(item, source)
    elif isinstance(node, yaml.MappingNode):
        seen_keys = set()
        for key, value in node.value:
            if str(key.value) in seen_keys:
                raise InputError(
                    f"{source}, line {key.start_mark.line + 1}: '{key.value}' is a duplicate key."
                )
            seen_keys.add(str(key.value))
            _validate_unique_keys(value, source)


def _format_validation_error(error: ErrorDetails, root: yaml.Node | None) -> str:
    location, context = list(error["loc"]), error.get("ctx", {})
    key = next((component for component in reversed(location) if isinstance(component, str)), "the file")
    match error["type"]:
        case "key":
            location.append(context["key"])
            message = error["msg"]
        case "missing":
            message = f"'{key}' is missing."
        case "union_tag_not_found":
            message = f"{context['discriminator']} is missing."
        case "union_tag_invalid" | "literal_error":
            value_text = str(context.get("tag", error["input"]))
            choices = re.findall(
                r"[\w.-]+", context.get("expected_tags", context.get("expected", "")).replace(" or ", " ")
            )
            message = f"'{value_text}' is not known; {format_suggestion(value_text, choices)}"
        case "value_error":
            message = str(context["error"]).rstrip(".") + ("" if str(context["error"]).endswith("?") else ".")
        case "model_type" | "model_attributes_type" | "dict_type":
            message = f"{key} must hold 'key: value' lines, with a space after each colon."
        case _ if error["input"] is None:
            message = f"'{key}' has no value; set one, or remove the line."
        case _:
            value_text = f", not '{error['input']}'" if isinstance(error["input"], str | int | float) else ""
            message = (
                f"'{key}' {re.sub(r'^[A-Z][a-z]+ ', '', error['msg']).split(', unable')[0]}{value_text}."
            )
    return f"line {_find_line_number(location, root)}: {message}"


def _find_line_number(location: Sequence[str | int], node: yaml.Node | None) -> int:
    """Return the line number of the deepest component of `location` that exists in the document."""
    line = node.start_mark.line if node else 0
    for component in location:
        if isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if normalise_name(key.value) == normalise_name(component):
                    line, node = key.start_mark.line, value
                    break
        elif (
            isinstance(node, yaml.SequenceNode) and isinstance(component, int) and component < len(node.value)
        ):
            node = node.value[component]
            line = node.start_mark.line
    return line + 1

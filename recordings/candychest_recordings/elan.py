"""Conversion between annotations and ELAN's annotation format (EAF 3.0), whose times are milliseconds."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn, override
from xml.etree import ElementTree as ET

from candychest_common.errors import InputError
from candychest_common.files import validate_input_file
from candychest_recordings.annotations import Annotation, assign_rows

DEFAULT_TIER = "annotations"
POINT_DURATION_MS = 1  # ELAN has no annotations without duration
MAX_FILE_BYTES = 20_000_000
MAX_ELEMENT_COUNT = 300_000
MAX_ANNOTATION_COUNT = 50_000
MAX_DEPTH = 20  # of nested elements, and of a chain of reference annotations
MAX_CHARACTER_COUNT = (
    5_000_000  # in all annotations' codes, tiers and coders; it bounds the growth of the session's log
)
CHUNK_BYTES = 65_536
_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_DOCUMENT_ATTRIBUTES = {
    "AUTHOR": "",
    "DATE": "1970-01-01T00:00:00Z",  # required, but an export holds no date
    "FORMAT": "3.0",
    "VERSION": "3.0",
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}


def get_span_ms(annotation: Annotation) -> tuple[int, int]:
    start_ms = max(0, round(1000 * annotation.start_s))
    return start_ms, max(round(1000 * annotation.end_s), start_ms + POINT_DURATION_MS)


def format_eaf(annotations: Iterable[Annotation]) -> str:
    """Return an EAF document. An ELAN tier allows no overlap, so overlapping events get extra tiers."""
    root = ET.Element("ANNOTATION_DOCUMENT", _DOCUMENT_ATTRIBUTES)
    ET.SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    time_order = ET.SubElement(root, "TIME_ORDER")
    groups = defaultdict(list)
    for annotation in sorted(annotations, key=get_span_ms):
        groups[annotation.tier or DEFAULT_TIER, annotation.coder].append(annotation)
    slots: list[tuple[int, str]] = []
    for (tier_name, coder), members in groups.items():
        for row_index, row in enumerate(assign_rows([get_span_ms(each) for each in members])):
            tier_id = f"{tier_name}@{coder}#{row_index + 1}"
            tier = ET.SubElement(root, "TIER", TIER_ID=tier_id, ANNOTATOR=coder, LINGUISTIC_TYPE_REF="code")
            for index in row:
                start_id, end_id = f"ts{len(slots) + 1}", f"ts{len(slots) + 2}"
                slots += zip(get_span_ms(members[index]), (start_id, end_id), strict=True)
                element = ET.SubElement(
                    ET.SubElement(tier, "ANNOTATION"),
                    "ALIGNABLE_ANNOTATION",
                    ANNOTATION_ID=f"a{len(slots) // 2}",
                    TIME_SLOT_REF1=start_id,
                    TIME_SLOT_REF2=end_id,
                )
                ET.SubElement(element, "ANNOTATION_VALUE").text = members[index].code
    for time_ms, slot_id in sorted(slots):
        ET.SubElement(time_order, "TIME_SLOT", TIME_SLOT_ID=slot_id, TIME_VALUE=str(time_ms))
    ET.SubElement(root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID="code", TIME_ALIGNABLE="true")
    ET.indent(root)
    body = _INVALID_XML_CHARACTERS.sub(" ", ET.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'


class _LimitedTreeBuilder(ET.TreeBuilder):
    def __init__(self) -> None:
        super().__init__()
        self._depth = self._element_count = 0

    def doctype(self, *_: object) -> NoReturn:
        raise ValueError("it has a DOCTYPE, which could define entities")

    @override
    def start(self, tag: str, attributes: dict[str, str], /) -> ET.Element:
        self._depth += 1
        self._element_count += 1
        if self._depth > MAX_DEPTH or self._element_count > MAX_ELEMENT_COUNT:
            raise ValueError(
                f"it is past the limit of {MAX_ELEMENT_COUNT:,} elements, nested {MAX_DEPTH} deep"
            )
        return super().start(tag, attributes)

    @override
    def end(self, tag: str, /) -> ET.Element:
        self._depth -= 1
        return super().end(tag)


def read_eaf(path: Path) -> list[Annotation]:
    """Return the annotations of all tiers. A reference annotation gets its parent's times."""
    validate_input_file(path, max_bytes=MAX_FILE_BYTES)
    try:
        parser = ET.XMLParser(target=_LimitedTreeBuilder())
        # Expat parses a chunk to its end after the builder has raised, so small chunks make it stop early.
        with path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                parser.feed(chunk)
        return _parse_document(parser.close())
    except (ET.ParseError, ValueError, LookupError, OverflowError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path} cannot be read as an ELAN file: {reason}.") from None


def _parse_document(root: ET.Element) -> list[Annotation]:
    if root.tag != "ANNOTATION_DOCUMENT":
        raise ValueError(f"its root element is '{root.tag}'")
    if any(header.get("TIME_UNITS", "milliseconds") != "milliseconds" for header in root.iter("HEADER")):
        raise ValueError("its TIME_UNITS are not milliseconds")
    media = root.find("HEADER/MEDIA_DESCRIPTOR")
    origin_ms = 0 if media is None else int(media.get("TIME_ORIGIN", 0))
    slots = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in root.iter("TIME_SLOT")}
    elements = {each.get("ANNOTATION_ID"): each for each in root.iterfind("TIER/ANNOTATION/*")}

    def find_span_ms(element: ET.Element, depth: int = 0) -> tuple[int, int]:
        if parent_id := element.get("ANNOTATION_REF"):
            if depth == MAX_DEPTH:
                raise ValueError(f"its reference annotations form a cycle, or a chain of over {MAX_DEPTH}")
            return find_span_ms(elements[parent_id], depth + 1)
        start, end = slots[element.attrib["TIME_SLOT_REF1"]], slots[element.attrib["TIME_SLOT_REF2"]]
        if start is None or end is None or int(start) > int(end):
            raise ValueError(f"the annotation '{element.get('ANNOTATION_ID')}' has no valid start and end")
        return origin_ms + int(start), origin_ms + int(end)

    annotations: list[Annotation] = []
    character_count = 0
    for tier in root.iter("TIER"):
        coder = tier.get("ANNOTATOR", "").strip()
        name = _parse_tier_name(tier.attrib["TIER_ID"], coder)
        for element in tier.iterfind("ANNOTATION/*"):
            start_ms, end_ms = find_span_ms(element)
            end_s = (end_ms if end_ms - start_ms > POINT_DURATION_MS else start_ms) / 1000
            code = element.findtext("ANNOTATION_VALUE", "").strip()
            annotations.append(Annotation(start_ms / 1000, end_s, code, tier=name, coder=coder))
            character_count += len(code) + len(name) + len(coder)
            if len(annotations) > MAX_ANNOTATION_COUNT or character_count > MAX_CHARACTER_COUNT:
                raise ValueError(
                    f"it is past the limit of {MAX_ANNOTATION_COUNT:,} annotations, "
                    f"with {MAX_CHARACTER_COUNT:,} characters in all"
                )
    return annotations


def _parse_tier_name(tier_id: str, coder: str) -> str:
    """Return `tier_id` without the suffix that `format_eaf` adds."""
    prefix, _, row_number = tier_id.rpartition("#")
    has_suffix = row_number.isdecimal() and prefix.endswith(f"@{coder}")
    name = prefix.removesuffix(f"@{coder}") if has_suffix else tier_id
    return "" if name == DEFAULT_TIER else name

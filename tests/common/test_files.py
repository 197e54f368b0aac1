import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from candychest_common.errors import InputError
from candychest_common.files import read_text

EXCLUDED_CHARACTERS = "\0\r\ufeff"


def read_bytes_as_text(directory, data):
    (directory / "text.txt").write_bytes(data)
    return read_text(directory / "text.txt", max_bytes=20_000_000)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@given(text=st.text(st.characters(codec="utf-8", exclude_characters=EXCLUDED_CHARACTERS)))
@example(text="id;price\n007;1\n€;2\n")
@example(text="Zoë\nencoding: cp1252")
def test_read_text_decodes_unicode(tmp_path_factory, encoding, text):
    assert read_bytes_as_text(tmp_path_factory.getbasetemp(), text.encode(encoding)) == text


@given(st.text(st.characters(codec="cp1252", exclude_characters=EXCLUDED_CHARACTERS + "ÿ")))
@example("name: Zoë\n")
@example("€")
def test_read_text_decodes_windows_1252(tmp_path_factory, text):
    data = text.encode("cp1252")
    assume(data.isascii() or "\ufffd" in data.decode(errors="replace"))  # else it is also valid UTF-8

    assert read_bytes_as_text(tmp_path_factory.getbasetemp(), data) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_ending", ["\r", "\r\n"])
def test_read_text_handles_line_endings_and_late_non_ascii_character(tmp_path, encoding, line_ending):
    text = "a,1\n" * 100_000 + "Zoë,2\n"

    assert read_bytes_as_text(tmp_path, text.replace("\n", line_ending).encode(encoding)) == text


@pytest.mark.parametrize("data", [bytes(range(256)), b"a\0b\0"])
def test_read_text_rejects_binary_data(tmp_path, data):
    with pytest.raises(InputError, match="is not a text file"):
        read_bytes_as_text(tmp_path, data)


@pytest.mark.parametrize(("encoding", "shown"), [("mac_roman", "Zo‘"), ("cp1250", "Zoë"), ("utf-8", None)])  # noqa: RUF001
def test_read_text_shows_how_it_reads_a_legacy_encoding(tmp_path, caplog, encoding, shown):
    (tmp_path / "names.csv").write_text("Zoë", encoding)

    read_text(tmp_path / "names.csv", max_bytes=100)

    assert f"gives '{shown}'" in caplog.text if shown else not caplog.text

import h5py
import pytest

from candychest_common.errors import InputError
from candychest_recordings import overview
from candychest_recordings.amendments import add_amendment
from candychest_recordings.header import Header, Participant
from candychest_recordings.session import open_session
from candychest_recordings.writer import SessionWriter

HEADER = Header(Participant("P01", 50))


def write_part(path, header=HEADER):
    with SessionWriter(path, header) as writer:
        writer.add_samples("mouse", [(time_s, 1, 1, 0) for time_s in range(5)])
    return path


def read_expected_overview(path):
    with open_session(path) as session:
        return overview.SessionOverview.from_session(session)


def test_intact_session_is_read_with_its_amendments_without_opening_it(tmp_path, monkeypatch):
    path = write_part(tmp_path / "P01_visit1.h5")
    add_amendment(path, HEADER, before={"id": "P01"}, after={"id": "P02"}, reason="")
    monkeypatch.delattr(overview, "open_session")

    result = overview.read_session_overview(path)

    assert (result, result.amendments.participant.id) == (read_expected_overview(path), "P02")


def test_resumed_session_includes_its_second_part(tmp_path):
    path = write_part(tmp_path / "P01_visit1.h5")
    write_part(tmp_path / "P01_visit1.part2.h5", Header(**vars(HEADER) | {"part": 2}))

    assert overview.read_session_overview(path).summary["duration_s"] == 9


@pytest.mark.parametrize("name", ["header", "summary"])
def test_damaged_array_gives_the_overview_of_the_intact_session(tmp_path, name):
    path = write_part(tmp_path / "P01_visit1.h5")
    expected = read_expected_overview(path)
    with h5py.File(path) as file:
        offset = file[name].id.get_chunk_info(0).byte_offset
    content = bytearray(path.read_bytes())
    content[offset + 20] ^= 0xFF
    path.write_bytes(content)

    assert overview.read_session_overview(path) == expected


def test_link_to_another_file_is_not_followed(tmp_path):
    other_path = write_part(tmp_path / "other.h5")
    with h5py.File(path := tmp_path / "linked.h5", "w") as file:
        for name in ("header", "summary"):
            file[name] = h5py.ExternalLink(other_path, name)

    with pytest.raises(InputError, match="header is damaged"):
        overview.read_session_overview(path)

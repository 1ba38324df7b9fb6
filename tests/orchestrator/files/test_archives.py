import gzip
import struct
import zipfile

import pytest

from models.errors import BadInput
from orchestrator.files import archives, text


def packed(folder, content, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path := folder / "all.zip", "w", method) as archive:
        archive.mkdir("in")
        archive.writestr("in/a.json", content)
    return path


def with_field(path, offset, value):
    """Overwrites two bytes of the last member's entry in the zip's directory."""
    data = bytearray(path.read_bytes())
    struct.pack_into("<H", data, data.rindex(b"PK\x01\x02") + offset, value)
    path.write_bytes(data)
    return path


def records(path):
    with archives.members(path) as members:
        return [record for _, record in members["in/a.json"].stream_json()]


@pytest.mark.parametrize("save", [str.encode, lambda text: gzip.compress(text.encode("utf-16"))])
def test_a_member_is_streamed_or_loaded_however_it_was_saved(tmp_path, save):
    path = packed(tmp_path, save('[{"a": "Łódź"}, 2]'))

    with archives.members(path) as members:
        assert list(members) == ["in/a.json"]
        assert members["in/a.json"].read_json() == records(path) == [{"a": "Łódź"}, 2]
    assert archives.is_zip(path) and not archives.is_zip(tmp_path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[" * 100 + "]" * 100, "nested too deeply"),
        ("[1, {", "not JSON, or cut off"),
        (f'["{"x" * 2000}"]', "over the limit of 0.001 MB"),
        ("1 " * 3000, "over the limit of 0.005 MB"),
        (gzip.compress(b"1 " * 3000), "over the limit of 0.005 MB"),
    ],
    ids=["depth", "syntax", "record", "member", "gzipped member"],
)
def test_the_limits_hold_inside_a_zip(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(text, "MAX_HELD", 1000)
    monkeypatch.setattr(text, "MAX_STREAMED", 5000)
    monkeypatch.setattr(text, "BLOCK", 100)
    with pytest.raises(BadInput, match=f"all.zip/in/a.json.*{cause}"):
        records(packed(tmp_path, content))


def test_a_zip_bomb_is_refused_before_any_member_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_HELD", 1000)
    path = packed(tmp_path, " " * 2_000_000)
    with pytest.raises(BadInput, match="unpacks to 2 MB, over the limit of 200"), archives.members(path):
        pass


@pytest.mark.parametrize(
    ("offset", "value", "cause"),
    [(8, 1, "encrypted"), (10, 98, "the method"), (10, 12, "the method"), (16, 0, "CRC"), (24, 2, "damaged")],
    ids=["encrypted", "PPMd", "bzip2", "checksum", "understated size"],
)
def test_a_member_that_cannot_be_read_is_refused_with_the_cause(tmp_path, offset, value, cause):
    with pytest.raises(BadInput, match=f"in/a.json: .*{cause}"):
        records(with_field(packed(tmp_path, "[1, 2, 3]"), offset, value))


def test_a_zip_that_is_cut_off_is_refused(tmp_path):
    (path := packed(tmp_path, "[1]")).write_bytes(path.read_bytes()[:60])
    with pytest.raises(BadInput, match="cut off or damaged"):
        records(path)

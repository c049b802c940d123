"""Whatever is wrong with a file, there is one error; and a save that fails does no harm."""

import contextlib
import hashlib
import json
import os
import pickle
import random
import stat
from pathlib import Path

import pytest

import fastfit as ff
from fastfit.storage.sealed_json import sealed
from tests.storage.kinds import fitted

GOOD = Path(__file__).with_name("version_1.json")
UNREADABLE = "cannot be read as a fastfit result"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.json"


def test_the_file_is_strict_json_with_the_checksum_that_the_manual_defines(path):
    with pytest.warns(ff.FitWarning):
        ff.fit(ff.models.line, [0, 1], [1, 3]).save(path)
    document = json.loads(path.read_text("ascii"), parse_int=float, parse_constant=pytest.fail)
    checksum, text = document.pop("sha256"), json.dumps(document, sort_keys=True, separators=(",", ":"))
    assert checksum == hashlib.sha256(text.encode()).hexdigest()
    assert document["result"]["parameters"][1]["stderr"] == "Infinity"


def test_layout_and_line_endings_do_not_matter(path):
    text = json.dumps(json.loads(GOOD.read_text()), indent=4, sort_keys=True, ensure_ascii=False)
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert ff.load(path).to_dict() == ff.load(GOOD).to_dict()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (GOOD.read_bytes()[:900], "truncated"),
        (pickle.dumps(os.getcwd), "another kind of file"),
        (b"[1, 2]", "another kind of file"),
        (b'{"params": {"a": 1}}', "did not write it"),
        (b'{"a":' * 100_000, "damaged"),
        (GOOD.read_bytes().replace(b'"version": 1', b'"version": 2'), "version 2, later .* upgrade"),
        (GOOD.read_bytes().replace(b'"version": 1', b'"version": "1.1"'), "format version"),
        (GOOD.read_bytes().replace(b'"n_points": 8', b'"n_points": 9'), "checksum"),
    ],
    ids=range(9),
)
def test_the_cause_is_named(content, cause, path):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"fit.json {UNREADABLE}: .*{cause}"):
        ff.load(path)


def test_damaged_bytes_give_that_error_or_change_nothing(path):
    draw, good = random.Random(0), GOOD.read_bytes()
    for _ in range(300):
        at, length = draw.randrange(len(good)), draw.choice([1, 1, 2, 40])
        filling = draw.choice([b"", draw.randbytes(length), b"%d" % draw.randrange(10), bytes([good[at] ^ 1])])
        path.write_bytes(content := good[:at] + filling + good[at + draw.choice([0, length, length, len(good)]) :])
        try:
            ff.load(path)
        except ValueError as error:
            assert UNREADABLE in str(error)
        else:
            assert json.loads(content) == json.loads(good)


def places_in(value):
    for key in value if isinstance(value, dict) else range(min(len(value), 2)) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(value[key])


@pytest.mark.parametrize("name", ["version_1.json", "version_1_joint.json"])
def test_wrong_contents_under_a_right_checksum_are_refused_or_harmless(name, path):
    draw, result = random.Random(1), json.loads(GOOD.with_name(name).read_text())["result"]
    model = fitted("joint")[1] if "joint" in name else ff.models.hill
    wrong = [None, True, -1, 0, 0.5, 1e300, "NaN", "__import__('os')", [], [[]], [1, [2]], [1] * 99, {}, {"a": 1}]
    places = list(places_in(result))
    for holder, key in draw.choices(places, k=60):
        kept, holder[key] = holder[key], draw.choice(wrong)
        path.write_text(sealed(result))
        holder[key] = kept
        try:
            loaded = ff.load(path)
        except ValueError as error:
            assert UNREADABLE in str(error)
            continue
        assert str(loaded) and loaded.to_latex() and json.dumps(loaded.to_dict(), allow_nan=False)
        with contextlib.suppress(ValueError):
            ff.load(path, model)


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_failed_save_leaves_the_old_file_whole(step, path, monkeypatch):
    def fail(*arguments):
        raise OSError("no space left")

    path.write_bytes(GOOD.read_bytes())
    result = fitted("line")[0]
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(OSError, match="no space"):
        result.save(path)
    assert path.read_bytes() == GOOD.read_bytes() and list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name == "nt", reason="links and modes are POSIX's")
def test_a_save_follows_a_link_and_keeps_permissions(path):
    path.touch(0o640)
    (link := path.with_name("latest.json")).symlink_to(path)
    fitted("line")[0].save(link)
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o640 and ff.load(path).model_name == "line"


def test_a_wrong_path_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        fitted("line")[0].save(tmp_path / "absent" / "fit.json")
    with pytest.raises(IsADirectoryError):
        fitted("line")[0].save(tmp_path)
    with pytest.raises(FileNotFoundError):
        ff.load(tmp_path / "fit.json")

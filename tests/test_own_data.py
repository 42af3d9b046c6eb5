import json
from itertools import product

import pytest

from reid_zoo.data.benchmarks import CameraFolders, LabelTable, PeopleFolders
from reid_zoo.data.samples import people_in
from reid_zoo.data.table import read_table

ROWS = [(f"é {p}/{c}.jpg", f"Zoë {p}", f"door {c}") for p in range(4) for c in range(2)]
CLEAN = "path,person,camera\n" + "".join(",".join(row) + "\n" for row in ROWS)


@pytest.fixture
def table(touch):
    def write(text, encoding="utf-8"):
        file = touch(row[0] for row in ROWS) / "labels.csv"
        file.write_bytes(text.encode(encoding))
        return file

    return write


def test_people_are_never_on_both_sides(touch):
    data = PeopleFolders(touch(f"{p}/{c}/{n}.jpg" for p, c, n in product(range(40), "ab", range(2))))
    parts = data.fitting.train, data.fitting.protocols[0].gallery, data.current.protocols[0].gallery
    assert [len(people_in(part)) for part in parts] == [25, 3, 12]
    assert len(people_in(sample for part in parts for sample in part)) == 40


def test_without_cameras_no_image_matches_itself(touch):
    protocol = PeopleFolders(touch(f"{p}/{n}.jpg" for p in range(4) for n in range(3))).current.protocols[0]
    assert len({sample.camera for sample in protocol.gallery}) == len(protocol.query) == 6


def test_people_seen_once_are_trained_on_not_tested(touch):
    data = PeopleFolders(touch(["a/1.jpg", "a/2.jpg", "b/1.jpg", "b/2.jpg", "c/1.jpg", "d/1.jpg"]))
    assert people_in(data.current.train) == ["c", "d"]


@pytest.mark.parametrize("name", ["{c}/{p}/{n}.jpg", "{c}/{p}/walk/{n}.jpg"])
def test_cameras_and_tracks(touch, name):
    root = touch(name.format(c=c, p=p, n=n) for c, p, n in product(("door", "yard"), range(4), range(3)))
    protocol = CameraFolders(root, test_fraction=1).current.protocols[0]
    assert protocol.by_track
    assert {(s.camera, s.person) for s in protocol.gallery} == set(product(("door", "yard"), "0123"))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1.jpg"], "0 folders deep"),
        (["a/1.jpg", "b/door/2.jpg"], r"2\.jpg is 2 folders deep, unlike"),
        (["a/door/1.jpg", "a/door/2.jpg", "b/yard/1.jpg"], "by different cameras"),
        (["a/notes.txt"], "no images"),
    ],
)
def test_unusable_folders(touch, names, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        PeopleFolders(touch(names)).list_splits()


def test_junk_is_nobody_and_training_keeps_matchable_people(touch):
    names = [f"{p}/{c}/1.jpg" for p in range(-1, 10) for c in "ab"] + [f"{p}/a/1.jpg" for p in range(10, 50)]
    split = PeopleFolders(touch(names)).current
    assert (len(people_in(split.train)), len(people_in(split.protocols[0].gallery))) == (47, 3)


def test_class_numbers_ignore_the_hash_seed(python):
    program = "from reid_zoo.data.samples import *; print(class_numbers(list('qwertyq')), shuffled(set('abcdef'), 0))"
    assert python("-c", program, PYTHONHASHSEED="1") == python("-c", program, PYTHONHASHSEED="2")


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace(",", ";").replace("/", "\\").replace("\n", "\r\n").replace("person", "PERSON"),
        "Our labels\n\n" + CLEAN.replace(",", "\t") + "\t\t\n",
        "sep=,\n" + CLEAN.replace(",", " , ").replace("\n", ",\n"),
        CLEAN.replace("camera", "camera,outfit,note").replace("ë", "e\u0308", 1).replace("é", "e\u0301")
        + ",".join(ROWS[0]),
    ],
)
def test_tables_as_people_save_them(table, saved):
    clean = read_table(table(CLEAN))
    assert len(clean[None]) == 8
    assert read_table(table(saved)) == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("person", "who"), "needs a header"),
        (CLEAN.replace("camera", "person"), "more than one person column"),
        (CLEAN.replace("door 1", "", 1), "line 3: the camera is missing"),
        (CLEAN.replace("Zoë 0", "zoë 0", 1), "line 3: is the person"),
        (CLEAN.replace("Zoë 0", "Zoë, 0"), "line 2: more values"),
        (CLEAN + "é 0/0.jpg,Bob,door 0", "line 10.*other labels"),
        (CLEAN + "gone.jpg,Bob,door 0", r"line 10.*gone\.jpg"),
        ("path,person\n", "no rows"),
        ("path,person,split\né 0/0.jpg,a,train\né 0/1.jpg,a,test", "both the training and the test"),
        ("path,person,split\né 0/0.jpg,a,query", "both query and gallery"),
        ("path,person,split\né 0/0.jpg,a,dev", "line 2: the split"),
    ],
)
def test_bad_tables_name_the_cause(table, text, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message) as error:
        LabelTable(table(text)).list_splits()
    assert "labels.csv" in str(error.value)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_excels_encodings(table, encoding):
    clean = read_table(table(CLEAN))
    assert read_table(table(CLEAN.replace(",", "\t").replace("\n", "\r\n"), encoding)) == clean


@pytest.mark.parametrize(
    "header",
    ["path,pid,camid", "File,person_id,camera_id", "image path,Person ID,cam", "file_name,person no.,camera_name"],
)
def test_usual_column_names(table, header):
    clean = read_table(table(CLEAN))
    assert read_table(table(CLEAN.replace("path,person,camera", header))) == clean


@pytest.mark.parametrize("notes", [['"tall man', *[""] * 7], ["coat", *['"'] * 7]])
def test_a_lone_quote_never_swallows_rows(table, notes):
    rows = [",".join([*row, note]) for row, note in zip(ROWS, notes, strict=True)]
    with pytest.raises(ValueError, match=r'line [23]: a lone "'):
        read_table(table("\n".join(["path,person,camera,note", *rows])))
    rows = [",".join([*row, '"two\nlines"']) for row in ROWS]
    assert len(read_table(table("\n".join(["path,person,camera,note", *rows])))[None]) == 8


def test_junk_as_a_spreadsheet_spells_it(table):
    assert len(read_table(table(CLEAN.replace("Zoë 0", "-1.0")))[None]) == 6


def test_folders_that_are_divided_already(touch):
    parts = {"train": "ab", "Query": "cd", "gallery": "cde"}
    data = PeopleFolders(touch(f"{part}/{p}/{n}.jpg" for part, people in parts.items() for p in people for n in "12"))
    (protocol,) = data.current.protocols
    assert list(map(people_in, (data.current.train, protocol.query, protocol.gallery))) == [*map(list, parts.values())]
    assert data.summary() == "folder has 4 training images of 2 people, and 10 test images of 3 people."


@pytest.mark.parametrize(
    ("kind", "name", "message"),
    [
        (PeopleFolders, "{c}/{p}/1.jpg", "swapped"),
        (PeopleFolders, "cam_{c}/{p}.jpg", "swapped"),
        (CameraFolders, "{p}/{c}/1.jpg", "swapped"),
        (PeopleFolders, "bounding_box_train/{p}_{c}.jpg", "--data market1501"),
    ],
)
def test_other_layouts_are_refused_by_name(touch, kind, name, message):
    with pytest.raises(ValueError, match=message):
        kind(touch(name.format(c=c, p=p) for c in ("door", "hall") for p in range(6))).list_splits()


def test_a_table_with_its_own_split_and_outfits(table):
    rows = [
        f"{path},{who},{'train' if n < 4 else ('Query', 'Gallery')[n % 2]},{n}" for n, (path, who, _) in enumerate(ROWS)
    ]
    split = LabelTable(table("\n".join(["path,person,split,outfit", *rows]))).current
    assert people_in(split.train) == ["Zoë 0", "Zoë 1"]
    assert [(p.name, len(p.query)) for p in split.protocols] == [("clothes-changing", 2), ("general", 2)]


def test_four_people_train_and_score(cli, people_folder, picture):
    root = people_folder()
    small = "--model.backbone test_resnet.r160_in1k --model.pretrained false --trainer.max_epochs 2"
    cli("fit", "--config", "ide-synthetic", "--data", "folder", "--data.root", root, *small.split())
    model = "runs/ide-folder/version_0/model"
    report = json.loads(cli("evaluate", model, "--data", "folder", "--root", root, "--json").out)
    assert (report["mAP"], report["valid_queries"], report["counts"]["train_images"]) == (1, 6, 6)

    everyone = cli("evaluate", model, "--data", "folder", "--root", root, "--test-fraction", 1, fails=True)
    assert "trained on some of the test people" in everyone.err
    moved = root.rename(root.with_name("moved"))
    assert (
        "test people"
        in cli("evaluate", model, "--data", "folder", "--root", moved, "--test-fraction", 1, fails=True).err
    )
    card = (root.parent / model / "README.md").read_text() + (root.parent / model / "config.json").read_text()
    assert "person 0" not in card
    assert str(root.parent) not in card

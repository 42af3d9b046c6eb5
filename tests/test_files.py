"""Saving loses nobody's files, shows nobody's pictures, and leaves nothing behind."""

import json
import multiprocessing
import os
import shutil
import signal
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest
import torch
from filelock import FileLock

import reid_zoo
from reid_zoo.data.cache import decoded
from reid_zoo.demo import main as demo
from reid_zoo.files import atomic, refuse_existing, scratch
from reid_zoo.files.manifest import MANIFEST
from reid_zoo.site.folder import result_folder
from reid_zoo.storage import checkpoint

pytestmark = [
    pytest.mark.skipif(os.name != "posix", reason="These tests use modes, links and forks."),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

OUT = Path("out")
VISITS = "person,camera,start,end\n1,door,0,1\n"
FIRST = {"visits.csv": VISITS, "index.html": "1", "door.txt": "1", "hall.txt": "1", "crops/door/1/000001.jpg": "1"}
SECOND = {"visits.csv": "2", "index.html": "2", "door.txt": "2", "crops/door/2/000007.jpg": "2"}


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def read(folder, hidden=True):
    files = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*") if file.is_file()}
    return {n: file.read_text() for n, file in files.items() if n != MANIFEST and (hidden or not n.startswith("."))}


def save(files, folder=OUT, overwrite=True, meanwhile=lambda: None):
    with result_folder(Path(folder), ["door"], crops=True, videos=False, overwrite=overwrite) as draft:
        write(draft, files)
        meanwhile()


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def drafts():
    return list(Path().rglob(".partial-*"))


def forked(function, *arguments):
    (child := multiprocessing.get_context("fork").Process(target=function, args=arguments)).start()
    return child


def status_of(function, *arguments):
    (child := forked(function, *arguments)).join(60)
    return child.exitcode


def after_renames(number, action):
    """In a forked process: do something once so many files have been moved."""
    rename, done = Path.rename, count(1)

    def counted(source, goal):
        rename(source, goal)
        if next(done) == number:
            action()

    Path.rename = counted


@contextmanager
def saving_elsewhere(while_moving=False):
    """Another process is in the middle of saving `SECOND`, and ends that after the block."""
    began, may_end = (multiprocessing.get_context("fork").Event() for _ in range(2))

    def pause():
        began.set()
        may_end.wait(60)

    def run():
        after_renames(1 if while_moving else 0, pause)
        save(SECOND, meanwhile=began.is_set if while_moving else pause)

    child = forked(run)
    assert began.wait(60)
    yield
    may_end.set()
    child.join(60)
    assert child.exitcode == 0


def test_only_what_was_written_and_not_edited_since_is_replaced():
    save(FIRST | {"crops/door/3/000001.jpg": "ada"})
    (OUT / "crops/door/3").rename(OUT / "crops/Ada")
    own = {"backup/monday.txt": "1", "door_corrected.txt": "1", "hall.txt": "edited", "crops/door/1/note": ""}
    write(OUT, own)
    (OUT / "link.txt").symlink_to("hall.txt")
    for _ in range(2):
        save(SECOND)
        assert read(OUT) == SECOND | own | {"crops/Ada/000001.jpg": "ada", "link.txt": "edited"}
    assert not drafts()


@pytest.mark.parametrize("name", ["door.txt", "visits.csv", "crops/door/2/000007.jpg", "crops/door/1/000001.jpg"])
def test_a_file_of_the_users_in_the_way_is_named_before_any_work(name):
    save(FIRST)
    write(OUT, {name: "mine"})
    with pytest.raises(FileExistsError, match=f"{name} is in the way"):
        save(SECOND, meanwhile=pytest.fail)
    assert read(OUT) == FIRST | {name: "mine"}


@pytest.mark.parametrize("existed", [True, False])
def test_a_file_that_appears_during_the_save_stays(existed):
    if existed:
        save(FIRST)
    with pytest.raises(FileExistsError, match=r"door\.txt is in the way"):
        save(SECOND, meanwhile=lambda: write(OUT, {"door.txt": "mine"}))
    assert (read(OUT), drafts()) == ((FIRST if existed else {}) | {"door.txt": "mine"}, [])


@pytest.mark.parametrize("name", ["door.txt", "crops", "crops/door/1"])
def test_nothing_is_written_or_deleted_through_a_link(name):
    save(FIRST)
    (OUT / name).symlink_to((OUT / name).rename("elsewhere").absolute())
    before = read(Path())
    with pytest.raises(FileExistsError, match=f"{name} is in the way"):
        save(SECOND)
    assert read(Path()) == before


def test_a_manifest_reaches_nothing_outside_and_has_a_version():
    save(FIRST)
    write(Path(), {"outside/a.txt": "1"})
    (OUT / "link").symlink_to("../outside")
    manifest = json.loads((OUT / MANIFEST).read_text())
    names = ["../outside/a.txt", "crops/../../outside/a.txt", os.path.abspath("outside/a.txt"), "link/a.txt", "", "\0"]
    manifest["files"] |= dict.fromkeys(names, manifest["files"]["door.txt"])
    for text, message in (("[", "damaged"), ("[]", "damaged"), ('{"format_version": 2}', "format version 2")):
        (OUT / MANIFEST).write_text(text)
        with pytest.raises(ValueError, match=f"{MANIFEST} .*{message}"):
            save(SECOND)
    (OUT / MANIFEST).write_text(json.dumps(manifest))
    save(SECOND)
    assert (read(OUT), read(Path("outside"))) == (SECOND, {"a.txt": "1"})


def test_a_result_without_a_manifest_is_moved_aside(caplog):
    old = FIRST | {"visits.csv": f"{VISITS}1,hall,0,1\n1,'=a/b,0,1\n", "=a_b.txt": "1", "door.tracked.mp4": "1"}
    own = {"door_corrected.txt": "1", "crops/Ada/000001.jpg": "1", "earlier/door.txt": "mine"}
    write(OUT, old | own)
    for _ in range(2):
        save(SECOND)
        assert read(OUT) == SECOND | own | {f"earlier-2/{name}": text for name, text in old.items()}
    assert (caplog.text.count("earlier-2"), mode(OUT / "earlier-2")) == (1, 0o700)


def test_a_folder_that_is_no_result_loses_nothing():
    write(OUT, own := {"visits.csv": "day,guests", "index.html": "mine"})
    with pytest.raises(FileExistsError, match=r"visits\.csv is in the way"):
        save(SECOND)
    assert read(OUT) == own


@pytest.mark.parametrize("name", [".", "../out", "../link"])
@pytest.mark.parametrize("rights", [0o700, 0o2770])
def test_a_folder_stays_the_same_folder(model, name, rights, monkeypatch):
    (OUT / "lost+found").mkdir(parents=True)
    OUT.chmod(rights)
    Path("link").symlink_to(OUT)
    monkeypatch.chdir(OUT)
    before, parent = os.stat("."), os.stat("..")
    for overwrite in (False, True):
        model.save_pretrained(name, overwrite=overwrite)
    assert reid_zoo.load(".").dimensions == model.dimensions
    for files in (FIRST, SECOND):
        save(files, name)
    assert (os.stat(name).st_ino, os.stat(name).st_mode) == (before.st_ino, before.st_mode)
    assert os.stat("..").st_mtime_ns == parent.st_mtime_ns  # which, above a mount point, is another file system


def test_pictures_are_private_checkpoints_are_not_and_a_replaced_file_keeps_its_mode(model):
    save(FIRST)
    assert {(path.is_dir(), mode(path)) for path in (OUT, *OUT.rglob("*"))} == {(True, 0o700), (False, 0o600)}
    gallery, folder = reid_zoo.Gallery(model), model.save_pretrained("model")
    assert (mode(gallery.save("gallery")), mode(folder), set(map(mode, folder.iterdir()))) == (0o600, 0o755, {0o644})
    chosen = {"gallery": 0o640, "model/config.json": 0o600, "out/door.txt": 0o664, "out/crops": 0o750}
    for name, rights in chosen.items():
        os.chmod(name, rights)
    save(SECOND)
    gallery.save("gallery", overwrite=True)
    model.save_pretrained(folder, overwrite=True)
    assert ({name: mode(name) for name in chosen}, mode("out/crops/door/2")) == (chosen, 0o700)


def test_only_a_file_replaces_a_file(model):
    os.mkfifo("pipe")
    Path("file").write_text("mine")
    with pytest.raises(FileExistsError, match="pipe is not a file"):
        reid_zoo.Gallery(model).save("pipe", overwrite=True)
    for call in (lambda: save(FIRST, "file"), lambda: model.save_pretrained("file", overwrite=True)):
        with pytest.raises(FileExistsError, match="file is not a folder"):
            call()


@pytest.mark.parametrize("name", ["README.md", "config.json", "model.safetensors"])
def test_a_checkpoint_keeps_what_was_edited_and_replaces_no_other_model(model, name):
    write(Path("foreign"), {name: "{}"})
    with pytest.raises(FileExistsError, match="foreign has no config"):
        model.save_pretrained("foreign", overwrite=True)
    folder = model.save_pretrained(model.save_pretrained("saved"), overwrite=True)
    assert len(os.listdir(folder)) == 3
    content = (folder / name).read_bytes()
    (folder / name).write_bytes(edited := content.replace(b"null", b"0.5") if "json" in name else content + b"Mine.")
    for _ in range(2):
        reid_zoo.load(model.save_pretrained(folder, overwrite=True))
    assert ((folder / "earlier" / name).read_bytes(), len(os.listdir(folder))) == (edited, 4)


def test_a_checkpoint_of_the_first_release_is_replaced_and_its_card_kept(model):
    released = Path(__file__).with_name("released") / "checkpoint"
    folder = model.save_pretrained(shutil.copytree(released, "saved"), overwrite=True)
    assert read(folder / "earlier") == {name: (released / name).read_text() for name in ("README.md", "config.json")}


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda sent: sent.name)
def test_a_save_stopped_at_any_move_never_mixes_and_loses_nothing(sent):
    def stopped(moves):
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
        after_renames(moves, lambda: signal.raise_signal(sent))
        try:
            save(SECOND)
        except KeyboardInterrupt:
            os._exit(130)

    save(FIRST)
    for moves in range(1, len(FIRST) + len(SECOND) + 3):
        assert status_of(stopped, moves) == (130 if sent == signal.SIGINT else -sent)
        seen = read(OUT, hidden=False)
        assert seen.items() <= FIRST.items() or seen.items() <= SECOND.items()
        assert "visits.csv" not in seen or seen in (FIRST, SECOND)
        if sent == signal.SIGKILL:
            with pytest.raises(FileExistsError, match="already exists"):
                save(SECOND, overwrite=False)
        assert (read(OUT), drafts()) == (FIRST, [])
    save(SECOND)
    assert sorted(map(str, OUT.glob("crops/*/*"))) == ["out/crops/door/2"]


def test_an_edit_after_a_kill_is_not_undone():
    def killed():
        after_renames(len(FIRST) + len(SECOND) + 2, lambda: signal.raise_signal(signal.SIGKILL))
        save(SECOND)

    save(FIRST)
    status_of(killed)
    write(OUT, {"door.txt": "mine"})
    scratch.sweep(OUT)
    assert read(OUT) == FIRST | {"door.txt": "mine"}


@pytest.mark.parametrize("source", ["zoo/saved", "saved"])
def test_loading_brings_back_a_checkpoint_whose_replacement_was_killed(model, source):
    def killed():
        after_renames(4, lambda: signal.raise_signal(signal.SIGKILL))
        with atomic("zoo/saved", overwrite=True, earlier=checkpoint._earlier, last=["config.json"]) as draft:
            write(draft, dict.fromkeys(("config.json", "README.md", "model.safetensors"), "new"))

    model.threshold = 0.25
    model.save_pretrained("zoo/saved")
    assert status_of(killed) == -signal.SIGKILL
    assert (reid_zoo.load(source).threshold, drafts()) == (0.25, [])


@pytest.mark.parametrize("existed", [True, False])
def test_drafts_go_with_sigterm_or_with_the_next_save(existed):
    if existed:
        OUT.mkdir()
    assert status_of(save, FIRST, OUT, False, lambda: signal.raise_signal(signal.SIGTERM)) == -signal.SIGTERM
    assert not drafts()
    status_of(save, FIRST, OUT, False, lambda: signal.raise_signal(signal.SIGKILL))
    assert list(map(mode, drafts())) == [0o700]
    save(SECOND, OUT if existed else "other", overwrite=False)
    assert not drafts()


def test_a_handler_of_the_programs_own_stays_and_a_forked_worker_removes_nothing():
    save(FIRST, meanwhile=lambda: status_of(signal.raise_signal, signal.SIGTERM))
    assert (read(OUT), signal.getsignal(signal.SIGTERM)) == (FIRST, signal.SIG_DFL)
    heard = []
    signal.signal(signal.SIGTERM, lambda *_: heard.append(True))
    try:
        save(SECOND, meanwhile=lambda: signal.raise_signal(signal.SIGTERM))
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    assert (read(OUT), heard) == (SECOND, [True])


@pytest.mark.parametrize("existed", [True, False])
def test_a_live_save_is_never_harmed(existed):
    if existed:
        OUT.mkdir()
    with saving_elsewhere():
        save(FIRST, overwrite=False)
    assert (read(OUT), drafts()) == (SECOND, [])
    with saving_elsewhere(while_moving=True), pytest.raises(FileExistsError, match="Another save"):
        save(FIRST)
    assert (read(OUT), drafts()) == (SECOND, [])


def test_threads_that_save_into_one_folder_leave_one_whole_result():
    def work(files):
        for _ in range(20):
            with suppress(FileExistsError, FileNotFoundError):
                save(files)

    save(FIRST)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, (FIRST, SECOND)))
    assert (read(OUT) in (FIRST, SECOND), drafts()) == (True, [])


def test_drafts_of_the_first_release_go_once_they_have_lain_for_an_hour(monkeypatch):
    own = {".partial-download/film": "mine", ".partial-abcd1234-replaced/out": "all that is left"}
    write(Path(), own | {".partial-abcd1234/out/crops/1.jpg": ""})
    refuse_existing(OUT)
    assert len(drafts()) == 3
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3601)
    refuse_existing(OUT)
    assert read(Path()) == own


def test_saving_needs_no_locks_and_lists_a_crowded_folder_once(touch, monkeypatch):
    def unsupported(*_, **__):
        raise NotImplementedError

    folder, listed, listdir = touch(map(str, range(scratch.CROWD + 1))), [], os.listdir
    monkeypatch.setattr(FileLock, "acquire", unsupported)
    monkeypatch.setattr(os, "listdir", lambda path: listed.append(path) or listdir(path))
    for number in range(9):
        with atomic(f"{number}.txt") as draft:
            draft.touch()
    assert (listed.count(folder), drafts()) == (2, [])


def test_clearing_the_cache_spares_others_files_and_what_is_being_written(cli, picture):
    os.environ["REID_ZOO_CACHE"] = str(cache := Path("cache"))
    picture(Path("a.png"))
    assert decoded(["a.png"], (8, 4), "owner").dtype == torch.uint8
    own = dict.fromkeys(("detections/door.txt", "synthetic-data/1.png", "decoded/film", ".partial-download/a"), "mine")
    busy = {f"decoded/{'b' * 16}/rows": ""}
    ours = (f"detections/{'a' * 16}.jsonl", "synthetic-0-v1-4x2x2x2/1.png", ".partial-abcd1234/synthetic-0-v1-4x2x2x2")
    write(cache, own | busy | dict.fromkeys(ours, ""))
    with FileLock(cache / f"decoded/{'b' * 16}.lock"):
        cli("cache", "--clear")
    assert busy.items() <= read(cache).items()
    cli("cache", "--clear")
    assert read(cache) == own


def test_the_demo_replaces_no_page_but_its_own():
    Path("demo.html").write_text("mine")
    with pytest.raises(SystemExit, match=r"demo\.html is not a page"):
        demo()

"""Users' own detections, as they really save them."""

from pathlib import Path

import numpy as np
import pytest
from footage import filmed

import reid_zoo
from reid_zoo.data.scene import Walk
from reid_zoo.io.mot import read_detections
from reid_zoo.site.sources import sources_of


def read(text, **options):
    Path("boxes.txt").write_text(text)
    return read_detections("boxes.txt", 10, (200, 480), **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,-1,5,5,20,40\n1,-1,5,5,20,40", "frames 0 to 1"),
        ("11,-1,5,5,20,40", "1 to 10"),
        ("1,-1,5,5,20,40\n2,-1,5,5", "line 2"),
        ("1,-1,,5,20,40,0.9", "line 1"),
        ('1,-1,"1,012.5",5,20,40', "line 1"),
        ("1,-1,0.1,0.1,0.2,0.4", "between 0 and 1"),
        ("000001.jpg,-1,5,5,20,40\n000002.jpg,-1,5,5,20,40", "line 1.*Expected rows of numbers"),
        ("frame_a.jpg 5 5 20 40 0.9", "line 1.*Expected rows of numbers"),
        ('[\n{"frame": 1, "box": [5, 5, 20, 40]}\n]', "JSON.*Expected rows of numbers"),
        ("time,a,b,c,d,e\n1,-1,5,5,20,40", "header must name"),
        ("1,-1,5,50,69,178\n2,-1,40,50,104,178\n3,-1,90,50,154,178", "right and bottom"),
        ("1,-1,400,50,464,178", "right and bottom"),
        ("1,-1,900,150,190,380\n2,-1,600,150,190,380", "larger copy"),
    ],
)
def test_bad_files_are_named(text, message):
    with pytest.raises(ValueError, match=rf"boxes\.txt.*{message}"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "2,3,5.5,6,20,40,0.9,-1\n2,4,0,0,9,9,0.1",
        "\ufeffframe;id;x;y;w;h\r\n\r\n2;3;5,5;6;20;40\r\n",
        "2 3 5.5 6 20 40",
        "frame,x,y,w,h,conf\n2,5.5,6,20,40,0.9",
        "Frame,ID,x1,y1,x2,y2\n2,3,5.5,6,25.5,46",
        "score,xmin,ymin,xmax,ymax,class,frame_id\n0.9,5.5,6,25.5,46,person,2",
        "Door camera,,,,,\nframe,id,cx,cy,width,height\n,,px,px,px,px\n2,,15.5,26,20,40",
        "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n2,3,5.5,6,20,40,1,-1,-1,-1",
    ],
)
def test_files_as_people_save_them_count_pixels_from_1(text):
    found, _ = read(text)
    assert {number: own.boxes.tolist() for number, own in found.items()} == {2: [[4.5, 5, 24.5, 45]]}


def test_scores_on_any_scale_can_be_cut_and_reach_the_rows(cli):
    text = "1,-1,5,5,20,40,2.3\n1,-1,50,5,20,40,0.2\n1,-1,95,5,20,40,-0.4"
    assert [read(text, min_score=cut)[0][1].scores.tolist() for cut in (None, 0.5)] == [[2.3, 0.2, -0.4], [2.3]]
    video, boxes = filmed("a.mp4", [Walk(0, 0, 2)], 2)
    boxes.write_text(boxes.read_text().replace(",1\n", ",0.62\n"))
    command = ["track", video, "--detections", boxes, "-m", "mini-mixed", "--overwrite"]
    cli(*command)
    np.testing.assert_allclose(
        np.loadtxt("tracks/a.txt", delimiter=",")[:, 2:7], np.loadtxt(boxes, delimiter=",")[:, 2:7]
    )
    assert "Nobody was found: 10 boxes scored too low" in cli(*command, "--min-score", 0.7).err


def test_doubled_boxes_change_nothing(quick):
    video, boxes = filmed("a.mp4", [Walk(0, 0, 4), Walk(1, 1, 4, 400, 200)], 4)
    clean, rows = reid_zoo.track(video, boxes, quick).boxes["a"], np.loadtxt(boxes, delimiter=",")
    np.savetxt(boxes, np.r_[rows, rows[::3] + np.array([0, 0, 2, 2, 0, 0, -0.1])], "%g", ",")
    np.testing.assert_allclose(reid_zoo.track(video, boxes, quick).boxes["a"], clean)


def test_boxes_for_a_smaller_frame_are_refused():
    video, boxes = filmed("a.mp4", [Walk(0, 0, 3, 250, 400)], 3)
    np.savetxt(boxes, np.loadtxt(boxes, delimiter=",") / [1, 1, 3, 3, 3, 3, 1], "%g", ",")
    with pytest.raises(ValueError, match="smaller copy"):
        reid_zoo.track(video, boxes, "mini-mixed")


@pytest.mark.parametrize(
    ("videos", "files", "order"),
    [
        (["cam1.mp4", "cam10.mp4"], ["cam10_det.txt", "cam1_det.txt"], [1, 0]),
        (["door.mp4", "back door.mp4"], ["back_door.txt", "dets-Door.txt"], [1, 0]),
        (["MOT16-09", "MOT16-11"], ["MOT16-11/det/det.txt", "MOT16-09/det/det.txt"], [1, 0]),
        (["a/cam.mp4", "b/cam.mp4"], ["a/cam.txt", "b/cam.txt"], [0, 1]),
        (["a/cam.mp4", "b/cam.mp4"], ["b/cam.txt", "a/cam.txt"], [1, 0]),
        (["door.mp4", "hall.mp4"], ["first.txt", "second.txt"], [0, 1]),
    ],
)
def test_files_are_paired_with_videos_by_name(videos, files, order, caplog):
    caplog.set_level("INFO", "reid_zoo")
    assert [source.detections for source in sources_of(videos, files)] == [files[place] for place in order]
    assert f"{videos[0]} takes its boxes from {files[order[0]]}" in caplog.text

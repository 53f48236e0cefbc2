import numpy as np
import pytest

from napari_alssm.anatomy.definition import Anatomy
from napari_alssm.anatomy.infer import infer_anatomy
from napari_alssm.anatomy.reader import load_anatomy
from napari_alssm.errors import InputError
from napari_alssm.geometry.outline import Outline
from napari_alssm.io.dataset import read_dataset

HIP = """\
name = "hüfte"
named_by_side = true
bones = [{ name = "pelvis", closed = false }, { name = "femur", closed = false }]

[[joints]]
name = "hip"
bones = ["pelvis", "femur"]
"""


def square(name, row, column=0, closed=True, instance=""):
    return Outline(name, np.add([[0, 0], [20, 0], [20, 20], [0, 20.0]], [row, column]), closed, instance)


def test_shipped_anatomies_have_the_published_names():
    finger, knee = load_anatomy("finger"), load_anatomy("knee")
    assert finger.bone_names == ("distal_phalanx", "middle_phalanx", "proximal_phalanx", "metacarpal")
    assert {joint.name: joint.measures for joint in finger.joints} == dict.fromkeys(
        ("DIP", "PIP", "MCP"), ("jsw", "jsw_mean")
    )
    locations = [f"jsw_0.{x}" for x in [*range(150, 301, 25), *range(700, 901, 25)]]
    named = ["area", "area_normalised", "jsw_min_medial", "jsw_min_lateral", "condylar_width"]
    assert list(knee.joints[0].measures) == [*named, *locations, "rim_distance"]
    assert [knee.instance_name(side) for side in ("left", None)] == ["left", "knee"]
    assert finger.instance_name("left") == "finger"
    assert Anatomy.model_validate_json(knee.model_dump_json()) == knee


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_user_adds_a_hip(tmp_path, encoding, newline):
    (tmp_path / "hip.toml").write_text(HIP, encoding=encoding, newline=newline)
    hip = load_anatomy(tmp_path / "hip.toml")
    assert (hip.name, hip.bone_names) == ("hüfte", ("pelvis", "femur"))
    assert hip.joints[0].measures == ("jsw", "jsw_mean")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (HIP.encode("utf-16"), "not UTF-8"),
        (HIP.encode("cp1252"), "not UTF-8"),
        (b"", "missing.*name"),
        (b"name = hip", "not valid TOML.*line 1"),
        (HIP.replace("closed", "closd").encode(), "unknown.*bones, entry 1, closd"),
        (HIP.replace('"femur"]', '"tibia"]').encode(), "'tibia', which is not among the bones"),
        (HIP.replace('"femur",', '"pelvis",').encode(), "'pelvis' is listed twice"),
        ((HIP + 'measures = ["width"]').encode(), "'width' is not one of jsw"),
        (("version = 2\n" + HIP).encode(), "at version"),
    ],
)
def test_a_bad_file_gets_one_line_with_the_cause(tmp_path, content, cause):
    (tmp_path / "hip.toml").write_bytes(content)
    with pytest.raises(InputError, match=f"hip.toml.*{cause}") as error:
        load_anatomy(tmp_path / "hip.toml")
    assert "\n" not in str(error.value)


def test_an_unknown_name_lists_the_shipped_ones():
    with pytest.raises(InputError, match="finger, knee"):
        load_anatomy("toe")


def test_restricting_drops_joints_and_refuses_strangers():
    finger = load_anatomy("finger")
    kept = finger.restricted_to(["metacarpal", "distal_phalanx", "middle_phalanx"])
    assert kept.bone_names == ("distal_phalanx", "middle_phalanx", "metacarpal")
    assert [joint.name for joint in kept.joints] == ["DIP"]
    with pytest.raises(InputError, match="femur"):
        finger.restricted_to(["femur"])


def test_neighbours_become_joints_in_chain_order():
    toe = [square("c", 0, 46, closed=False), square("a", 1, 0), square("far", 200), square("b", -1, 23)]
    anatomy = infer_anatomy([toe, toe[:2]])
    assert anatomy.bone_names == ("c", "b", "a", "far")
    assert [bone.closed for bone in anatomy.bones] == [False, True, True, True]
    assert [joint.bones for joint in anatomy.joints] == [("c", "b"), ("b", "a")]


@pytest.mark.parametrize(
    ("rows", "joints"),
    [
        ((0, None, 22, 44), {"distal_phalanx-proximal_phalanx", "MCP"}),
        ((0, None, 22, None), {"distal_phalanx-proximal_phalanx"}),
        ((0, None, 44, 66), {"MCP"}),
        ((0, 22, 44, 66), {"DIP", "PIP", "MCP"}),
        ((None, 22, 60, 82), {"PIP", "MCP"}),
    ],
)
def test_a_fingers_bones_that_meet_form_a_joint(rows, joints):
    names = load_anatomy("finger").bone_names
    anatomy = infer_anatomy(
        [[square(*each) for each in zip(names, rows, strict=True) if each[1] is not None]]
    )
    assert (anatomy.name, {joint.name for joint in anatomy.joints}) == ("finger", joints)


def test_each_instance_is_its_own_chain():
    image = [
        square(name, row, 300 * k, instance=str(k)) for k in range(3) for name, row in (("a", 0), ("b", 22))
    ]
    assert [joint.name for joint in infer_anatomy([image]).joints] == ["a-b"]


def test_no_outlines_is_an_error():
    with pytest.raises(InputError, match="no outlines"):
        infer_anatomy([[]])


@pytest.mark.parametrize(
    ("folder", "name", "closed", "joints"),
    [
        ("mcp", "finger", [False, False], ["MCP"]),
        ("knee", "knee", [False, False], ["tibiofemoral"]),
        ("metacarpal", "finger", [True], []),
    ],
)
def test_real_datasets_need_no_file(real_data, folder, name, closed, joints):
    anatomy = infer_anatomy([case.outlines for case in read_dataset(real_data / folder)])
    assert anatomy.name == name
    assert [bone.closed for bone in anatomy.bones] == closed
    assert [joint.name for joint in anatomy.joints] == joints

"""What the columns of an observation are called, in Gymnasium's tasks and in sentences."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_COLUMN = re.compile(r"obs\[(\d+)\]")
_COORDINATE = re.compile(r"(.+?)(?:[ _,.]+[xyz]|[ _]?\[?\d\]?)", re.IGNORECASE)


def _vector(name: str, axes: str = "xyz") -> list[str]:
    return [f"{name} {axis}" for axis in axes]


def _each(pattern: str, parts: Iterable[object]) -> list[str]:
    return [pattern.format(part) for part in parts]


def _sided(sides: Iterable[str], parts: Sequence[str]) -> list[str]:
    return [f"{side} {part}" for side in sides for part in parts]


def _of_bodies(bodies: Iterable[str], quantity: str, size: int) -> list[str]:
    return [f"{body} {quantity}[{i}]" for body in bodies for i in range(size)]


def _planar(joints: list[str]) -> list[str]:
    angles, rates = (_each(x, ["torso", *joints]) for x in ("{} angle", "{} angular velocity"))
    return ["torso height", *angles, "forward velocity", "vertical velocity", *rates]


def _free(joints: list[str]) -> list[str]:
    pose = ["torso height", *_vector("torso quaternion", "wxyz"), *_each("{} angle", joints)]
    torso = [*_vector("torso velocity"), *_vector("torso angular velocity")]
    return [*pose, *torso, *_each("{} angular velocity", joints)]


_LEG = ["thigh", "leg", "foot"]
_CORNERS = ["front left", "front right", "back left", "back right"]
_ANT_BODIES = ["torso", *_sided(_CORNERS, ["hip", "upper leg", "lower leg"])]
_SIDES = ["right", "left"]
_HUMANOID_JOINTS = [
    *_vector("abdomen", "zyx"),
    *_sided(_SIDES, [*_vector("hip", "xzy"), "knee"]),
    *_sided(_SIDES, ["shoulder 1", "shoulder 2", "elbow"]),
]
_HUMANOID_BODIES = [
    *("torso", "waist", "pelvis"),
    *_sided(_SIDES, ["thigh", "shin", "foot"]),
    *_sided(_SIDES, ["upper arm", "lower arm"]),
]
_ARM = ["shoulder pan", "shoulder lift", "upper arm roll", "elbow", "forearm roll", "wrist flex"]
_ARM += ["wrist roll"]
_TWO = ["first", "second"]
_SWIMMER = ["front link", "first rotor", "second rotor"]

_USUAL = {
    "Acrobot-v1": [
        *(f"{part}({which} joint angle)" for which in _TWO for part in ("cos", "sin")),
        *_each("{} joint angular velocity", _TWO),
    ],
    "CartPole-v1": ["cart position", "cart velocity", "pole angle", "pole angular velocity"],
    "MountainCar-v0": ["position", "velocity"],
    "Pendulum-v1": ["cos(angle)", "sin(angle)", "angular velocity"],
    "LunarLander-v3": [
        *_vector("lander minus pad", "xy"),
        *_vector("velocity", "xy"),
        *("angle", "angular velocity", "left leg contact", "right leg contact"),
    ],
    "BipedalWalker-v3": [
        *("hull angle", "hull angular velocity", "forward velocity", "vertical velocity"),
        *_sided(_TWO, ["hip angle", "hip speed", "knee angle", "knee speed", "leg contact"]),
        *_each("lidar[{}]", range(10)),
    ],
    "Ant-v5": _free(_sided(_CORNERS, ["hip", "ankle"])),
    "HalfCheetah-v5": _planar(_sided(["back", "front"], ["thigh", "shin", "foot"])),
    "Hopper-v5": _planar(_LEG),
    "Humanoid-v5": _free(_HUMANOID_JOINTS),
    "InvertedPendulum-v5": [
        "cart position",
        "pole angle",
        "cart velocity",
        "pole angular velocity",
    ],
    "InvertedDoublePendulum-v5": [
        "cart position",
        *(f"{part}({which} pole angle)" for part in ("sin", "cos") for which in _TWO),
        "cart velocity",
        *_each("{} pole angular velocity", _TWO),
        "constraint force on the cart",
    ],
    "Pusher-v5": [
        *_each("{} angle", _ARM),
        *_each("{} angular velocity", _ARM),
        *(*_vector("fingertip"), *_vector("object"), *_vector("goal")),
    ],
    "Reacher-v5": [
        *(f"{part}({joint} angle)" for part in ("cos", "sin") for joint in ("shoulder", "elbow")),
        *_vector("target", "xy"),
        *("shoulder angular velocity", "elbow angular velocity"),
        *_vector("fingertip minus target", "xy"),
    ],
    "Swimmer-v5": [
        *_each("{} angle", _SWIMMER),
        *_vector("front link velocity", "xy"),
        *_each("{} angular velocity", _SWIMMER),
    ],
    "Walker2d-v5": _planar(_sided(_SIDES, _LEG)),
}
# Parts at the end, which the argument include_NAME_in_observation can leave out.
_OPTIONAL = {
    "Ant-v5": {"cfrc_ext": _of_bodies(_ANT_BODIES, "contact force", 6)},
    "Humanoid-v5": {
        "cinert": _of_bodies(_HUMANOID_BODIES, "inertia", 10),
        "cvel": _of_bodies(_HUMANOID_BODIES, "spatial velocity", 6),
        "qfrc_actuator": _each("{} actuator force", _HUMANOID_JOINTS),
        "cfrc_ext": _of_bodies(_HUMANOID_BODIES, "contact force", 6),
    },
}
# At the start, with exclude_current_positions_from_observation=False.
_POSITIONS = {
    **dict.fromkeys(("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5"), ("torso x",)),
    **dict.fromkeys(("Ant-v5", "Humanoid-v5"), ("torso x", "torso y")),
    "Swimmer-v5": ("front link x", "front link y"),
}
_SAME_AS = {
    "BipedalWalkerHardcore-v3": "BipedalWalker-v3",
    "CartPole-v0": "CartPole-v1",
    "HumanoidStandup-v5": "Humanoid-v5",
    "LunarLanderContinuous-v3": "LunarLander-v3",
    "MountainCarContinuous-v0": "MountainCar-v0",
    **{
        f"{name}-v4": f"{name}-v5"
        for name in ("HalfCheetah", "Hopper", "InvertedPendulum", "Pusher", "Swimmer", "Walker2d")
    },
}


def names_in_task(task: str | None, env_kwargs: Mapping[str, Any] | None) -> list[str]:
    """Empty for a task that is not Gymnasium's, or that has another robot."""
    task, given = _SAME_AS.get(task or "", task or ""), env_kwargs or {}
    if task not in _USUAL or "xml_file" in given:
        return []
    shows_position = not given.get("exclude_current_positions_from_observation", True)
    names = [*_POSITIONS.get(task, ()) * shows_position, *_USUAL[task]]
    for part, columns in _OPTIONAL.get(task, {}).items():
        names += columns if given.get(f"include_{part}_in_observation", True) else []
    return names


def named(text: str, names: Sequence[str]) -> str:
    """`text` with each obs[i] replaced by its name."""
    return _COLUMN.sub(lambda x: names[int(x[1])] if int(x[1]) < len(names) else x[0], text)


def vector_name(names: Sequence[str], start: int, size: int) -> str | None:
    """Of the vector whose coordinates are just these columns, such as "goal x" and "goal y"."""
    stems = [found and found[1] for found in map(_COORDINATE.fullmatch, names)]
    stem = stems[start] if start < len(stems) else None
    columns = [i for i, each in enumerate(stems) if each == stem]
    is_whole = columns == list(range(start, start + size))
    return stem if stem and stem != "obs" and size > 1 and is_whole else None


def length_in_words(vector: str) -> str:
    start, minus, end = vector.partition(" minus ")
    return f"the distance from {start} to {end}" if minus else f"the length of {vector}"

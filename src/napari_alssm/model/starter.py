"""The starter models that ship with the package."""

from pathlib import Path

from napari_alssm.io.radiograph import Radiograph

STARTERS = {name: Path(__file__).with_name("starters") / f"{name}.alssm" for name in ("knee", "finger")}


def suggest_starter(image: Radiograph) -> str:
    """The name of the starter model whose joints the detector sees best in an image."""
    from napari_alssm.detection.detector import KNEE, detect_keypoints  # napari lists the names at its start

    votes = [
        keypoint.chance**2 * (1 if keypoint.kind == KNEE else -0.5) for keypoint in detect_keypoints(image)
    ]
    return "knee" if sum(votes) >= 0 else "finger"

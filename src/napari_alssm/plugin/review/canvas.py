"""The film under review in napari's canvas: three layers that are refilled, and the mouse on them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer
from napari.utils.color import ColorArray
from qtpy.QtCore import QObject, Signal

from napari_alssm.geometry.outline import pixel_aspect
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.plugin.layers import result_layers
from napari_alssm.plugin.layers.camera import get_camera, look_at
from napari_alssm.plugin.layers.colours import COLOURS, bone_colour
from napari_alssm.plugin.layers.images import radiograph_to_layer
from napari_alssm.plugin.layers.overlay import Overlay, set_visible
from napari_alssm.study.record.joints import JointState
from napari_alssm.study.report.joint_region import find_region
from napari_alssm.study.report.measure_names import choose_main
from napari_alssm.study.review.visits import list_bones

FILM, BAND, LINES = "film under review", "its 90% band", "its outlines and calipers"
CALIPER, DOUBTFUL = COLOURS[4], "#ff5a36"
CLICK_PIXELS = 4
"""The mouse may move this far on the screen during a click."""


class ReviewCanvas(QObject):
    """Its layers name no file and hold no value, so that they tell a blinded reader nothing.

    `clicked` and `right_clicked` give a (2,) point in the film's pixels, and `boxed` a box. It is `displaced`
    when its film is hidden or removed, or another image is opened over it.
    """

    clicked, right_clicked, boxed = Signal(object), Signal(object), Signal(object)
    displaced = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self.viewer = viewer
        self.image: Radiograph | None = None
        self.region = np.empty((0, 2))
        self.shows_overlay, self._is_zoomed = True, False
        self._window, self.is_in_front = (0.0, 1.0), False
        self._overlay: Overlay | None = None
        self._covered: list[Layer] = []

    @property
    def layer(self) -> Image | None:
        return Overlay(self.viewer, None).layers.get(FILM)

    @property
    def breadth(self) -> float:
        """The size of the joint in hand, in isotropic pixels."""
        return float(np.ptp(self.region, axis=0).max()) if len(self.region) else np.inf

    def take_over(self) -> None:
        """Hide the viewer's other layers, and follow the mouse."""
        own = self._list_layers()
        self._covered += [layer for layer in self.viewer.layers if layer.visible and layer not in own]
        for layer in self._covered:
            set_visible(layer, False)
        if not self.is_in_front:
            self.is_in_front = True
            self.viewer.mouse_drag_callbacks.append(self._on_mouse)
            self.viewer.layers.events.connect(self._on_layers)
        self.viewer.layers.selection.active = self.layer

    def hand_back(self) -> None:
        """Leave the viewer as it was."""
        if self.is_in_front:
            self.is_in_front = False
            self.viewer.mouse_drag_callbacks.remove(self._on_mouse)
            self.viewer.layers.events.disconnect(self._on_layers)
        for layer in self._list_layers():
            set_visible(layer, False)
        while self._covered:
            set_visible(self._covered.pop(), True)

    def remove(self) -> None:
        self.hand_back()
        for layer in self._list_layers():
            self.viewer.layers.remove(layer)

    def show(self, image: Radiograph | None, joints: Sequence[JointState], joint: JointState | None) -> None:
        """Show a film with all its outlines, and one joint's band and calipers."""
        if image is None:
            self.image = None
            for layer in self._list_layers():
                set_visible(layer, False)
            return
        if image is not self.image or self.layer is None:
            self.image = None  # so that adding the layer does not count as being displaced
            self._show_film(image)
            self.image = image
        layer, aspect = self.layer, pixel_aspect(image.spacing)
        assert layer is not None
        set_visible(layer, True)
        self.region = find_region(list_bones(joint) if joint and not joint.missing else [], aspect)
        overlay = self._overlay = Overlay(self.viewer, layer)
        if joint is None or not joint.instance.bones:
            overlay.empty(BAND)
        else:
            bones = replace(joint.result, instances=(replace(joint.instance, rims=()),))
            data, options, kind = result_layers.band_to_layer(bones)  # a rim's band would fill the gap
            overlay.put((data, options | {"name": BAND}, kind))
        overlay.put(self._draw_lines(image, joints, joint))
        self.show_overlay(True)

    def show_overlay(self, shown: bool) -> None:
        self.shows_overlay = shown
        for layer in self._overlay.layers.values() if self._overlay else ():
            set_visible(layer, shown and self.image is not None)

    def zoom(self, to_joint: bool | None = None) -> None:
        """Fill the canvas with the joint or with the whole film; by default, with the other of the two.

        The contrast is set for what is shown.
        """
        if self.image is None or (layer := self.layer) is None:
            return
        self._is_zoomed = (not self._is_zoomed if to_joint is None else to_joint) and len(self.region) > 0
        window = _find_window(self.image, self.region) if self._is_zoomed else None
        layer.contrast_limits = window or self._window
        if self._is_zoomed:
            corners = np.array([self.region.min(axis=0), self.region.max(axis=0)])
            look_at(self.viewer, layer, corners / pixel_aspect(self.image.spacing), 0.85)
        else:
            look_at(self.viewer, layer)

    def _list_layers(self) -> list[Layer]:
        layers = [self.layer, *(self._overlay.layers.values() if self._overlay else ())]
        return [layer for layer in layers if layer is not None]

    def _show_film(self, image: Radiograph) -> None:
        pixels, options, kind = radiograph_to_layer(image)
        scale = tuple(pixel_aspect(image.spacing))
        style = {key: options[key] for key in ("colormap", "contrast_limits", "rgb")}
        self._window = options["contrast_limits"]
        if (layer := self.layer) is None:
            style |= {"name": FILM, "scale": scale, "interpolation2d": "linear"}
            self.viewer.layers.selection.active = Overlay(self.viewer, None).put((pixels, style, kind))
            return
        Overlay(self.viewer, None).put((pixels, style | {"name": FILM}, kind))
        layer.reset_contrast_limits_range()
        if tuple(layer.scale) != scale:
            layer.scale = scale

    def _draw_lines(self, image: Radiograph, joints: Sequence[JointState], joint: JointState | None) -> Any:
        size = min(self.breadth, max(image.pixels.shape))
        parts: list[tuple[np.ndarray, str]] = [(np.empty((0, 2, 2)), "white")]
        curves = {
            (each.key[0], bone.name): (bone, each.result.anatomy.bone_names)
            for each in (*joints, *filter(None, [joint]))
            for bone in each.instance.bones
            if bone.name in each.bones
        }
        for bone, names in curves.values():
            parts.append((result_layers.to_segments(bone.mean, bone.closed), bone_colour(bone.name, names)))
        if joint is not None:
            parts += [
                (result_layers.to_segments(rim.mean, False), "#ffffff90") for rim in joint.instance.rims
            ]
            parts += _draw_calipers(joint, size / 90)
            arms = np.array([[[-1, -1], [2, 2]], [[-1, 1], [2, -2]]]) * size / 110
            parts += [(arms + np.array([point, (0, 0)]), "white") for point in joint.instance.anchors]
        colours = np.repeat([colour for _, colour in parts], [len(part) for part, _ in parts])
        options = {"edge_color": _to_rgba(colours), "edge_width": size / 300}
        return result_layers.to_vectors(np.concatenate([part for part, _ in parts]), LINES, options)

    def _on_layers(self, event: Any) -> None:
        if event.type in ("visible", "inserted", "removed") and self.image is not None:
            is_covered = event.type == "inserted" and isinstance(event.value, Image)
            if is_covered or (layer := self.layer) is None or not layer.visible:
                self.displaced.emit()

    def _on_mouse(self, viewer: ViewerModel, event: Any) -> Iterator[None]:
        """A click is a point on the edge. A drag pans as usual, and with Shift it is a box."""
        layer, active = self.layer, viewer.layers.selection.active
        if layer is None or self.image is None or getattr(active, "mode", "pan_zoom") != "pan_zoom":
            return
        button, is_box, place, has_moved = (
            event.button,
            "Shift" in event.modifiers,
            np.array(event.pos),
            False,
        )
        start = np.array(layer.world_to_data(event.position))
        get_camera(viewer).mouse_pan = not is_box
        yield
        while event.type == "mouse_move":
            has_moved |= bool(np.linalg.norm(event.pos - place) > CLICK_PIXELS)
            if is_box:
                self._draw_box(start, np.array(layer.world_to_data(event.position)))
            yield
        get_camera(viewer).mouse_pan = True
        if is_box and has_moved:
            corners = np.clip([start, layer.world_to_data(event.position)], 0, self.image.pixels.shape)
            self.boxed.emit((*corners.min(axis=0), *corners.max(axis=0)))
        elif not has_moved:
            (self.clicked if button == 1 else self.right_clicked).emit(start)

    def _draw_box(self, start: np.ndarray, end: np.ndarray) -> None:
        corners = np.array([start, (start[0], end[1]), end, (end[0], start[1])])
        options = {"edge_color": COLOURS[2], "edge_width": 2 / get_camera(self.viewer).zoom}
        lines = result_layers.to_vectors(result_layers.to_segments(corners, True), LINES, options)
        Overlay(self.viewer, self.layer).put(lines)


def _find_window(image: Radiograph, region: np.ndarray) -> tuple[float, float] | None:
    """The grey levels round a joint, with some room to spare; None if they are all the same."""
    reach = np.linspace(-0.6, 0.6, 64)[:, None] * np.ptp(region, axis=0).max() + region.mean(axis=0)
    places = np.clip(reach / pixel_aspect(image.spacing), 0, np.subtract(image.pixels.shape, 1)).astype(int)
    black, white = np.quantile(image.pixels[np.ix_(*places.T)].astype(float), [0.01, 0.995])
    return (black - 0.1 * (white - black), white + 0.15 * (white - black)) if white > black else None


def _draw_calipers(joint: JointState, jaw: float) -> Iterator[tuple[np.ndarray, str]]:
    """The main widths with jaws, and the others faintly. A width with a doubt of its own is red."""
    main = choose_main(each.measure for each in joint.measures)
    for each in joint.measures:
        if each.measure.startswith("jsw") and np.isfinite([each.value, *each.segment.ravel()]).all():
            is_doubtful = any(flag.scope == "value" and flag.severity != "note" for flag in each.flags)
            colour, line = (
                DOUBTFUL if is_doubtful else CALIPER,
                result_layers.to_segments(each.segment, False),
            )
            if each.measure not in main:
                yield line, colour + ("c0" if is_doubtful else "60")
                continue
            length = np.linalg.norm(line[0, 1])
            across = jaw * (line[0, 1, ::-1] * [1, -1] / length if length > 1e-6 else np.array([0, 1]))
            yield np.array([line[0], *([end - across, 2 * across] for end in each.segment)]), colour


def _to_rgba(colours: np.ndarray) -> Any:
    """napari would parse each line's colour on its own."""
    names, numbers = np.unique(colours, return_inverse=True)
    return np.asarray(ColorArray(names.tolist()))[numbers] if len(names) else "white"

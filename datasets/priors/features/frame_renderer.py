"""Drawing of a person who faces the camera and performs an action.

Coordinates are in body units: the person is 100 units tall, x runs from their midline to their left, which is the
image's right, and y runs down. An `activation` is the phase of a movement, from 0 (relaxed) to 1 (contracted), or
None for a body part that does not move.
"""

import colorsys
import math
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

Point = tuple[float, float]
Rectangle = tuple[float, float, float, float]  # left, top, right, bottom
Colour = tuple[int, ...]

LEFT, RIGHT = 1, -1  # the sign of x
ACTIONS = ("left_hand", "right_hand", "both_hands", "feet", "tongue")
MOVING_HANDS = {"left_hand": (LEFT,), "right_hand": (RIGHT,), "both_hands": (LEFT, RIGHT)}
# A viewport is the y coordinate of the image's centre, and the image's height.
VIEWPORTS = {"feet": (80.0, 66.0), "tongue": (15.0, 38.0)}
HAND_VIEWPORT = (32.0, 84.0)
SKIN_COLOURS = ((250, 216, 190), (232, 184, 148), (198, 140, 100), (150, 98, 64), (104, 68, 46))
HAIR_COLOURS = ((30, 26, 24), (92, 58, 34), (206, 168, 92), (160, 72, 36), (176, 176, 180))
PUPIL_COLOUR = (40, 30, 30)
EYE_COLOUR = (250, 250, 248)
MOUTH_COLOUR = (110, 36, 42)
TONGUE_COLOUR = (230, 96, 116)
FINGER_OFFSETS_AND_LENGTHS = ((-2.4, 5.6), (-0.8, 6.4), (0.8, 5.8), (2.4, 4.6))
FRAME_PIXELS = 256
OVERSAMPLING = 2


@dataclass(frozen=True)
class Scene:
    """A performer with a background. All actions use the same scenes, so appearance does not reveal the class."""

    skin_colour: Colour
    hair_colour: Colour
    shirt_colour: Colour
    trouser_colour: Colour
    wall_colour: Colour
    floor_colour: Colour
    background_boxes: tuple[tuple[Rectangle, Colour], ...]
    shoulder_x: float
    hair_length: float
    hand_offset: float  # horizontal distance from the shoulder to a raised hand
    movement_hz: float
    movement_phase: float  # in cycles
    zoom: float
    horizontal_shift: float  # as a fraction of the image's width


def sample_scene(rng: np.random.Generator) -> Scene:
    """Return a random scene."""

    def sample_colour(max_saturation: float, min_value: float, max_value: float) -> Colour:
        hue = rng.random()
        saturation = max_saturation * rng.uniform(0.4, 1)
        value = rng.uniform(min_value, max_value)
        return tuple(round(255 * component) for component in colorsys.hsv_to_rgb(hue, saturation, value))

    box_count = rng.integers(2, 7)
    boxes = rng.uniform((-55, -10, 8, 10), (40, 60, 24, 30), size=(box_count, 4)).tolist()
    return Scene(
        skin_colour=SKIN_COLOURS[rng.integers(len(SKIN_COLOURS))],
        hair_colour=HAIR_COLOURS[rng.integers(len(HAIR_COLOURS))],
        shirt_colour=sample_colour(0.9, 0.35, 0.9),
        trouser_colour=sample_colour(0.6, 0.2, 0.5),
        wall_colour=sample_colour(0.25, 0.7, 0.98),
        floor_colour=sample_colour(0.35, 0.5, 0.8),
        background_boxes=tuple(
            ((x, y, x + width, y + height), sample_colour(0.4, 0.55, 0.9)) for x, y, width, height in boxes
        ),
        shoulder_x=rng.uniform(9.5, 12.5),
        hair_length=rng.uniform(10, 24),
        hand_offset=rng.uniform(8, 13),
        movement_hz=rng.uniform(0.5, 1.1),
        movement_phase=rng.random(),
        zoom=rng.uniform(0.9, 1.1),
        horizontal_shift=rng.uniform(-0.04, 0.04),
    )


class _Canvas:
    """An oversampled image on which shapes are drawn in body units."""

    def __init__(self, scene: Scene, centre_y: float, height: float) -> None:
        side_pixels = FRAME_PIXELS * OVERSAMPLING
        self.image = Image.new("RGB", (side_pixels, side_pixels), scene.wall_colour)
        self.pen = ImageDraw.Draw(self.image)
        self.pixels_per_unit = side_pixels * scene.zoom / height
        self.origin_x = side_pixels * (0.5 + scene.horizontal_shift)
        self.origin_y = side_pixels / 2 - centre_y * self.pixels_per_unit

    def convert_to_pixels(self, x: float, y: float) -> Point:
        return self.origin_x + x * self.pixels_per_unit, self.origin_y + y * self.pixels_per_unit

    def draw_box(self, rectangle: Rectangle, colour: Colour, corner_radius: float = 0) -> None:
        left, top, right, bottom = rectangle
        corners = [self.convert_to_pixels(left, top), self.convert_to_pixels(right, bottom)]
        self.pen.rounded_rectangle(corners, round(corner_radius * self.pixels_per_unit), colour)

    def draw_ellipse(self, x: float, y: float, x_radius: float, y_radius: float, colour: Colour) -> None:
        top_left = self.convert_to_pixels(x - x_radius, y - y_radius)
        bottom_right = self.convert_to_pixels(x + x_radius, y + y_radius)
        self.pen.ellipse([top_left, bottom_right], colour)

    def draw_limb(self, points: list[Point], width: float, colour: Colour) -> None:
        """Draw a thick polyline with round joints and a darker outline."""
        pixel_points = [self.convert_to_pixels(x, y) for x, y in points]
        for stroke_width, stroke_colour in ((width + 0.5, _darken_colour(colour)), (width, colour)):
            self.pen.line(pixel_points, stroke_colour, round(stroke_width * self.pixels_per_unit))
            for x, y in points:
                self.draw_ellipse(x, y, stroke_width / 2, stroke_width / 2, stroke_colour)


def draw_frame(scene: Scene, action: str, time_seconds: float) -> Image.Image:
    """Return the 256 × 256 RGB frame of `action`, one of `ACTIONS`, at `time_seconds`."""
    activation = (1 - math.cos(2 * math.pi * (scene.movement_hz * time_seconds + scene.movement_phase))) / 2
    canvas = _Canvas(scene, *VIEWPORTS.get(action, HAND_VIEWPORT))
    canvas.draw_box((-100, 88, 100, 150), scene.floor_colour)
    for rectangle, colour in scene.background_boxes:
        canvas.draw_box(rectangle, colour)
    for side in (LEFT, RIGHT):
        _draw_leg(canvas, scene, side, activation if action == "feet" else 0)
    canvas.draw_box((-8.2, 4, 8.2, scene.hair_length + 2), scene.hair_colour, corner_radius=4)
    canvas.draw_box((-scene.shoulder_x, 23, scene.shoulder_x, 58), scene.shirt_colour, corner_radius=4)
    canvas.draw_limb([(0, 19), (0, 23)], 5, scene.skin_colour)
    _draw_head(canvas, scene, activation if action == "tongue" else None)
    for side in (LEFT, RIGHT):
        _draw_arm(canvas, scene, side, activation if side in MOVING_HANDS.get(action, ()) else None)
    return canvas.image.reduce(OVERSAMPLING)


def _draw_head(canvas: _Canvas, scene: Scene, activation: float | None) -> None:
    canvas.draw_ellipse(0, 8, 8.2, 7.5, scene.hair_colour)
    canvas.draw_ellipse(0, 12.5, 7, 8.5, scene.skin_colour)
    for side in (LEFT, RIGHT):
        canvas.draw_ellipse(2.8 * side, 10.5, 1.4, 0.9, EYE_COLOUR)
        canvas.draw_ellipse(2.8 * side, 10.5, 0.65, 0.65, PUPIL_COLOUR)
        canvas.draw_limb([(1.6 * side, 8.6), (4.2 * side, 8.6)], 0.2, scene.hair_colour)
    canvas.draw_ellipse(0, 13.4, 0.9, 0.7, _darken_colour(scene.skin_colour))
    if activation is None:
        canvas.draw_ellipse(0, 16.8, 2.8, 0.4, MOUTH_COLOUR)
    else:
        canvas.draw_ellipse(0, 16.8, 2.8, 1 + 0.8 * activation, MOUTH_COLOUR)
        canvas.draw_limb([(0, 17.6), (0, 17.6 + 3.6 * activation)], 2 + activation, TONGUE_COLOUR)


def _draw_arm(canvas: _Canvas, scene: Scene, side: int, activation: float | None) -> None:
    """Draw a hanging arm, or a raised one whose hand opens and closes with `activation`."""
    shoulder = (side * (scene.shoulder_x - 0.5), 26.5)
    if activation is None:
        elbow = (side * (scene.shoulder_x + 3), 41.0)
        wrist = (side * (scene.shoulder_x + 3), 53.0)
        direction = -1  # the fingers point down
        curl = 0.6
    else:
        elbow = (side * (scene.shoulder_x + 7), 39.0)
        wrist = (side * (scene.shoulder_x + scene.hand_offset), 26 + 2 * activation)
        direction = 1
        curl = activation
    canvas.draw_limb([elbow, wrist], 4, scene.skin_colour)
    canvas.draw_limb([shoulder, elbow], 5.4, scene.shirt_colour)
    palm_x = wrist[0]
    palm_y = wrist[1] - 3.5 * direction
    canvas.draw_limb([(palm_x, palm_y + 0.5), (palm_x, palm_y - 0.5)], 6.4, scene.skin_colour)
    for offset, length in FINGER_OFFSETS_AND_LENGTHS:
        knuckle = (palm_x + side * offset, palm_y - 2.6 * direction)
        tip_x = palm_x + side * offset * (1.9 - 0.9 * curl)
        tip_y = palm_y - direction * (2.6 + length * (1 - 1.35 * curl))
        canvas.draw_limb([knuckle, (tip_x, tip_y)], 1.35, scene.skin_colour)
    thumb_base = (palm_x - side * 2.6, palm_y + 1.5 * direction)
    thumb_tip = (palm_x - side * (7 - 7 * curl), palm_y - direction * (1.5 - 2 * curl))
    canvas.draw_limb([thumb_base, thumb_tip], 1.6, scene.skin_colour)


def _draw_leg(canvas: _Canvas, scene: Scene, side: int, activation: float) -> None:
    """Draw a leg whose bare foot points outwards, and rotates about the heel with `activation`."""
    heel_x, heel_y = side * 6.5, 96.0
    angle = math.radians(55 * activation - 5)

    def get_foot_point(distance: float, height: float) -> Point:
        x_offset = distance * math.cos(angle) - height * math.sin(angle)
        return heel_x + side * x_offset, heel_y - distance * math.sin(angle) - height * math.cos(angle)

    canvas.draw_limb([(side * 6.5, 86), (heel_x, heel_y), get_foot_point(9, 0)], 4.8, scene.skin_colour)
    for toe_index in range(5):
        toe_base = get_foot_point(10, 2 - toe_index)
        toe_tip = get_foot_point(13.4 - 0.5 * toe_index, 2.2 - 1.1 * toe_index)
        canvas.draw_limb([toe_base, toe_tip], 1.1, scene.skin_colour)
    canvas.draw_limb([(side * 5, 56), (side * 6.5, 72), (side * 6.5, 84)], 8.4, scene.trouser_colour)


def _darken_colour(colour: Colour) -> Colour:
    return tuple(round(0.72 * component) for component in colour)

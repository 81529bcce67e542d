"""The `[virtual]` table of a rig profile describes a simulated bench, and the faults that it can be given."""

from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from nelu3d.core.board import Board
from nelu3d.core.mesh_files import CAD_SUFFIXES
from nelu3d.profiles.table import Table

SceneName = Literal[
    "pawn",
    "sphere",
    "ball-bar",
    "flat",
    "bowl",
    "steps",
    "housing",
    "figure",
    "shiny-sphere",
    "plastic-sphere",
    "tray",
    "metal-corner",
    "coupon",
    "metal-coupon",
    "beam",
    "falling",
    "moving-pawn",
]

_MAX_PIXELS = 25_000_000  # rendering takes about 200 bytes for each

# Where the other kinds differ from the fields' own defaults, which describe the DLP.
_KIND_DEFAULTS: dict[str, dict[str, Any]] = {
    "lcd": {
        "bits": 8,
        "projector_width": 800,
        "projector_height": 480,
        "projector_gamma": 2.4,
        "projector_black": 0.03,
        "projector_distortion": -0.6,
        "projector_vignetting": 0.45,
        "projector_blur_px": 0.45,
        "projector_aperture_mm": 24.0,
        "field_curvature": 0.12,
        "pixel_gap": 0.25,
    },
    "analog": {
        "colour": True,
        "projector_width": 1024,
        "projector_height": 768,
        "projector_gamma": 1.3,
        "projector_black": 0.03,
        "projector_vignetting": 0.3,
        "projector_blur_px": 0.9,
        "field_curvature": 0.04,
        "pixel_gap": 0.0,
        "room_light": 0.003,
    },
}
_WEBCAM = {"colour": True, "bits": 8}


class VirtualSettings(Table):
    """Lengths are those of the rig at scale 1, whose volume is 100 mm deep and 600 mm from the camera."""

    kind: Literal["dlp", "lcd", "analog"] = Field("dlp", description="The projector. It sets the other defaults.")
    scene: Annotated[SceneName | Path, Field(union_mode="left_to_right")] = Field(
        "pawn", description="The object that is placed for a scan: one of ours, or the path of a STEP or mesh file."
    )
    material: Literal["paint", "plaster", "black", "plastic", "aluminium", "print"] = Field(
        "paint", description="Of a scene that is a file. Light sinks into plastic, and print has dark markings."
    )
    seed: int = Field(0, ge=0, description="Seeds the noise, and the small errors with which the rig was assembled.")
    scale: float = Field(1.0, ge=0.01, le=100, description="Multiplies every length of the rig, board and scene.")
    baseline_mm: float = Field(200.0, ge=20, le=600, description="From the camera to the projector.")
    baseline_deg: float = Field(0.0, description="Where the projector stands: 0 right of the camera, -90 above it.")
    stage: bool = Field(True, description="False for a bench with no stage, on which the board is propped by hand.")
    turntable: bool = Field(True, description="False for a stand that does not turn: the part is turned by hand.")
    stage_reversed: bool = Field(False, description="The board comes closer as the stage's position rises.")
    room_light: float = Field(0.02, ge=0, description="Ambient light, as a share of the projector's white.")
    backdrop: Literal["pale", "dark", "wall", "none"] = Field(
        "pale", description="The wall, table and stand: pale, nearly black, all black but the wall, or all black."
    )
    indirect_light: float = Field(1.0, ge=0, description="Light bounced within the scene: 1 is physical, 0 is none.")
    speed_mm_s: float = Field(400.0, ge=0, description="The top speed of the falling object and the beam's tip.")

    width: int = Field(800, ge=64, le=8192, description="Camera pixels across.")
    height: int = Field(600, ge=48, le=8192, description="Camera pixels down.")
    bits: Literal[8, 12] = Field(12, description="The camera's bit depth.")
    colour: bool = Field(False, description="The camera gives RGB.")
    crosstalk: float = Field(0.12, ge=0, le=0.3, description="Share of each colour that its neighbour channel sees.")
    camera_distortion: float = Field(-0.2, ge=-1, le=1, description="The camera lens's k1.")
    f_number: float = Field(
        2.0, ge=0.7, le=64, description="The camera's aperture. It changes the light, not the blur."
    )
    filter_stops: float = Field(0.0, ge=0, le=20, description="Each stop of a filter over the camera halves the light.")
    noise: float = Field(1.0, ge=0, description="Multiplies the sensor's shot and read noise. 0 is none.")
    webcam: bool = Field(False, description="The camera demosaicks, applies a tone curve, sharpens and sends JPEGs.")
    tone_contrast: float = Field(0.25, ge=0, lt=1, description="How much of an S the webcam adds to its gamma.")
    sharpening: float = Field(0.5, ge=0, le=3, description="The strength of the webcam's unsharp mask.")
    jpeg_quality: int = Field(90, ge=10, le=100, description="The JPEG quality of the webcam's frames.")

    projector_width: int = Field(1280, ge=64, le=4096, description="Pixels across the projector or film.")
    projector_height: int = Field(800, ge=48, le=4096, description="Pixels down the projector or film.")
    refresh_hz: float = Field(60.0, gt=0, description="The projector's frame rate.")
    lumens: float | None = Field(
        None, gt=0, description="The projector's light. Left out, one frame exposes the board to about 65% at f/2."
    )
    brightness: float = Field(1.0, gt=0, description="Multiplies the projector's light, and not the room's.")
    projector_gamma: float = Field(2.2, gt=0, description="Light rises as this power of the pixel value.")
    projector_black: float = Field(0.005, ge=0, lt=1, description="Light of a black pixel, as a share of white.")
    projector_distortion: float = Field(0.15, ge=-0.8, le=1, description="The projector lens's k1.")
    projector_vignetting: float = Field(0.15, ge=0, lt=1, description="Share of light lost in the corners.")
    projector_blur_px: float = Field(0.5, ge=0, description="Gaussian sigma at best focus, in projector pixels.")
    projector_aperture_mm: float = Field(12.0, ge=0, description="A wider lens blurs faster away from focus.")
    field_curvature: float = Field(0.0, ge=0, lt=1, description="Share by which the corners focus closer.")
    pixel_gap: float = Field(0.04, ge=0, le=0.4, description="Dark share of the projector's pixel pitch.")

    lag_frames: float = Field(0.0, ge=0, description="Fault: frames by which the light follows the image.")
    flicker: float = Field(0.0, ge=0, le=1, description="Fault: depth of the room light's mains flicker.")
    mains_hz: float = Field(50.0, gt=0, description="The room light flickers at twice this.")
    warm_up_drift: float = Field(0.0, gt=-1, lt=1, description="Fault: share of its light that a cold lamp lacks.")
    warm_up_s: float = Field(60.0, gt=0, description="Time constant of the warm-up.")
    lamp_drift: float = Field(0.0, ge=0, lt=1, description="Fault: the lamp wanders by this share, without end.")
    lamp_drift_period_s: float = Field(20.0, gt=0, description="Period of that wander.")
    dynamic_contrast: float = Field(0.0, ge=0, lt=1, description="Fault: share by which a black image dims the lamp.")
    camera_gamma: float = Field(1.0, gt=0, description="Fault: counts rise as light to the power of 1 over this.")
    print_scale: float = Field(1.0, gt=0.5, lt=1.5, description="Fault: the board's true size over its nominal one.")
    board_bow_mm: float = Field(
        0.0, ge=-5, le=5, description="Fault: the board's middle is this far before its corners."
    )
    stage_pitch_deg: float = Field(0.0, description="Fault: the board tips by this much from the near to the far end.")
    projector_bump_deg: float = Field(0.0, description="Fault: the projector has turned towards the camera's side.")
    projector_shift_mm: float = Field(0.0, description="Fault: the projector has slid along the baseline.")
    projector_tilt_deg: float = Field(0.0, description="Fault: the projector has turned across the baseline.")
    projector_roll_deg: float = Field(0.0, description="Fault: the projector has turned about its own axis.")
    projector_lift_mm: float = Field(0.0, description="Fault: the projector has slid across the baseline.")
    projector_zoom: float = Field(
        1.0, gt=0.5, lt=2, description="Fault: multiplies the projector's focal length, as refocusing does a little."
    )
    limited_range: bool = Field(False, description="Fault: the video link squeezes pixel values into 16 to 235.")
    wall_shift_mm: float = Field(0.0, gt=-100, description="Fault: the wall has moved away by this much.")
    refocus_mm: float = Field(0.0, gt=-400, description="Fault: the projector focuses this much further away.")

    @model_validator(mode="before")
    @classmethod
    def _fill_in_for_kind(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return _KIND_DEFAULTS.get(str(given.get("kind")), {}) | given | (_WEBCAM if given.get("webcam") else {})

    @field_validator("scene")
    @classmethod
    def _check_scene(cls, scene: str | Path) -> str | Path:
        if isinstance(scene, Path) and scene.suffix.lower() not in CAD_SUFFIXES:
            nearest = get_close_matches(scene.name, get_args(SceneName), 1, 0)[0]
            raise ValueError(f"it should name a scene, such as {nearest!r}, or a STEP, STL, OBJ, PLY or GLB file")
        return scene

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.width * self.height > _MAX_PIXELS:
            raise ValueError(f"the virtual camera has at most {_MAX_PIXELS // 10**6} megapixels: lower width or height")
        return self

    @property
    def board(self) -> Board:
        """Return a board that fills the view at the near end, with markers that this camera can read at the far end."""
        usable_px = min(self.width, self.height * 4 / 3)
        square_mm = 12 if usable_px >= 640 else 15 if usable_px >= 480 else 20
        return Board(
            columns=240 // square_mm,
            rows=180 // square_mm,
            square_mm=square_mm * self.scale,
            marker_mm=0.75 * square_mm * self.scale,
        )

    @property
    def travel_mm(self) -> float:
        return 150 * self.scale

    @property
    def near_mm(self) -> float:
        """Return the stage's position with the board at the near end of the volume."""
        return (125 if self.stage_reversed else 25) * self.scale

    @property
    def far_mm(self) -> float:
        """Return the stage's position with the board at the far end of the volume."""
        return self.travel_mm - self.near_mm

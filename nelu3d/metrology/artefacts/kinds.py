"""The artefacts that a rig can be verified with. Light to import."""

from enum import StrEnum

from nelu3d.core.errors import Action


class Artefact(StrEnum):
    board = "board"
    flat = "flat"
    sphere = "sphere"
    ball_bar = "ball-bar"

    @property
    def instruction(self) -> str:
        return {
            Artefact.board: "Stand the board in the middle of the volume, facing the camera.",
            Artefact.flat: "Stand the flat in the volume, with its matt face towards the camera.",
            Artefact.sphere: "Put the matt sphere in the volume.",
            Artefact.ball_bar: "Put the ball bar along a diagonal of the volume, with both balls in full view.",
        }[self]

    @property
    def verifying(self) -> Action:
        return Action[f"verify_{self.name}"]

    @property
    def proves(self) -> str:
        return {
            Artefact.board: "The board checks form and drift. It cannot prove the scale, which was taken from it.",
            Artefact.flat: "A flat checks form. It cannot prove the scale.",
            Artefact.sphere: "A sphere checks form and size. To test the scale more precisely, use a ball bar.",
            Artefact.ball_bar: "A ball bar proves the scale only along its length. Repeat it in other directions.",
        }[self]


# The certified sizes that an artefact needs, and their keys in the profile.
SIZE_KEYS = {
    Artefact.sphere: {"diameter": "sphere_diameter_mm"},
    Artefact.ball_bar: {"diameter": "ball_diameter_mm", "spacing": "ball_spacing_mm"},
}

"""What every projector that shows images promises."""

from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from nelu3d.core.errors import DeviceError
from nelu3d.drivers.projector.contract import ScreenProjector, StrobeProjector
from nelu3d.drivers.projector.screen import open_screen
from nelu3d.drivers.virtual.rig import VirtualRig
from nelu3d.profiles.projector import ScreenSettings
from nelu3d.profiles.virtual import VirtualSettings
from tests.drivers.x_server import two_monitors

WIDTH, HEIGHT = 130, 96
NOISE = np.random.default_rng(1).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)


@pytest.fixture(scope="module", params=["virtual", "x11"])
def bench(request, tmp_path_factory):
    if request.param == "virtual":
        rig = VirtualRig(VirtualSettings(width=64, height=48, projector_width=WIDTH, projector_height=HEIGHT))
        yield SimpleNamespace(
            projector=rig.projector,
            shown=lambda: next(rig.projector.light(rig.clock.now() + 1, rig.clock.now() + 2))[0],
            unplug=lambda: rig.unplug("projector"),
        )
        return
    with two_monitors(tmp_path_factory.mktemp("x"), (WIDTH, HEIGHT)) as x, pytest.MonkeyPatch.context() as patch:
        patch.setenv("DISPLAY", x.display)
        with closing(open_screen(ScreenSettings())) as projector:
            yield SimpleNamespace(projector=projector, shown=x.projected, unplug=lambda: x.change_projector("--off"))


def shows(bench, image):
    return (np.atleast_3d(bench.shown()) == np.atleast_3d(image)).all()


def test_it_is_a_screen_and_tells_its_mode(bench):
    mode = bench.projector.mode
    assert isinstance(bench.projector, ScreenProjector)
    assert not isinstance(bench.projector, StrobeProjector)
    assert (mode.width, mode.height, mode.refresh_hz) == (WIDTH, HEIGHT, pytest.approx(60, abs=0.01))


@pytest.mark.parametrize("image", [NOISE, NOISE[..., 0]], ids=["rgb", "grey"])
def test_it_holds_the_image_though_the_caller_reuses_the_array(bench, image):
    given = image.copy()
    bench.projector.show(given)
    given[:] = 0
    assert shows(bench, image)


@pytest.mark.parametrize(
    "wrong", [NOISE[:-1], NOISE[..., 0].T, NOISE[..., :2], NOISE.astype(np.uint16), NOISE / 255], ids=range(5)
)
def test_an_image_that_does_not_fit_is_refused_not_scaled(bench, wrong):
    bench.projector.show(NOISE)
    with pytest.raises(DeviceError, match=f"{WIDTH} x {HEIGHT}"):
        bench.projector.show(wrong)
    assert shows(bench, NOISE)


def test_once_unplugged_it_raises_a_device_error_and_still_closes(bench):
    bench.unplug()
    with pytest.raises(DeviceError):
        bench.projector.show(NOISE)
    bench.projector.close()

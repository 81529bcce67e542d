"""Finding and opening ports."""

import errno
from contextlib import closing

import pytest
from serial import SerialException
from serial.tools.list_ports_common import ListPortInfo

from nelu3d.core.errors import DeviceError
from nelu3d.drivers import serial_ports
from nelu3d.drivers.serial_link import SerialLink, cut_line, opening_advice
from nelu3d.drivers.serial_ports import find_port
from nelu3d.drivers.stage.connect import open_stage
from nelu3d.profiles.table import PortSettings
from tests.drivers.fakes.zaber import FakeZaber
from tests.drivers.serial_benches import impatient


@pytest.fixture
def usb(monkeypatch):
    def plug(numbers):
        ports = [ListPortInfo(name, skip_link_detection=True) for name in numbers]
        for port in ports:
            port.serial_number = numbers[port.device]
        monkeypatch.setattr(serial_ports, "comports", lambda: ports)

    return plug


def test_renumbered_port_is_found_by_its_serial_number(usb):
    with FakeZaber() as other, FakeZaber() as fake:
        usb({other.port: None, fake.port: "AB12"})
        open_stage(fake.settings(port=other.port, usb_serial=" ab12"), pytest.fail).close()
    assert fake.heard
    assert not other.heard


def test_letter_that_windows_adds_to_an_ftdi_number_is_allowed_for(usb):
    usb({"COM7": "45123456A"})
    assert find_port(PortSettings(usb_serial="45123456"), "stage") == "COM7"


@pytest.mark.parametrize("settings", [PortSettings(), PortSettings(usb_serial="GONE", port="COM3")])
def test_port_is_never_guessed(usb, settings):
    usb({"COM3": "AB12"})
    with pytest.raises(DeviceError, match=r"COM3 .*USB serial number AB12"):
        find_port(settings, "stage")


def test_clones_with_one_serial_number_need_a_port(usb):
    usb({"COM3": "0001", "COM4": "0001"})
    with pytest.raises(DeviceError, match="COM3 and COM4 share"):
        find_port(PortSettings(usb_serial="0001"), "stage")
    assert find_port(PortSettings(usb_serial="0001", port="COM4"), "stage") == "COM4"


def test_missing_port_and_plain_file_are_refused(tmp_path):
    (tmp_path / "file").touch()
    for name, advice in [("gone", "no such port"), ("file", "Check the profile's port")]:
        with pytest.raises(DeviceError, match=advice):
            SerialLink(PortSettings(port=str(tmp_path / name)), "stage", cut_line)


def test_two_programs_cannot_hold_one_port():
    with (
        FakeZaber() as fake,
        closing(SerialLink(fake.settings(), "stage", cut_line)),
        pytest.raises(DeviceError, match="Another program"),
    ):
        SerialLink(fake.settings(), "stage", cut_line)


@pytest.mark.parametrize(
    ("error", "platform", "advice"),
    [
        (SerialException(errno.EACCES, "could not open port"), "linux", "dialout"),
        (SerialException("could not open port 'COM3': PermissionError(13, 'Zugriff verweigert')"), "win32", "Another"),
        (SerialException("could not open port 'COM3': FileNotFoundError(2, 'Nicht gefunden')"), "win32", "no such"),
    ],
)
def test_advice_fits_the_system(error, platform, advice):
    assert advice in opening_advice(error, platform)


def test_device_that_only_babbles_runs_into_the_deadline():
    with FakeZaber() as fake, impatient(), pytest.raises(DeviceError, match="baud rate"):  # noqa: PT012
        fake.tick = lambda seconds: fake.send(b"\xf8\x80" * 200)
        fake.spoil_reply = lambda data: data.replace(b"@", b"")
        open_stage(fake.settings(), pytest.fail)

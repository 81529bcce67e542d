"""Damaged replies, as fuzzing the parsers found them."""

import random

import pytest

from nelu3d.core.progress import Progress
from nelu3d.drivers.projector import strobe
from nelu3d.drivers.serial_link import MAX_LINE_BYTES, cut_line
from nelu3d.drivers.stage import grbl_replies, zaber
from nelu3d.drivers.stage.thorlabs import POSITION, Frame, cut_frame
from tests.drivers.fakes.zaber import FakeZaber
from tests.drivers.serial_benches import connected


@pytest.mark.parametrize("header", ["06 00 80 00 01 00", "12 04 06 00 01 50", "2a 04 06 00 01 00", "64 04 0e 00 01 50"])
def test_apt_header_that_lost_its_data_flag_is_no_empty_answer(header):
    buffer = bytearray.fromhex(header + "12 04 06 00 81 50 01 00 00 40 06 00")
    assert cut_frame(buffer) == Frame(POSITION, bytes.fromhex("01 00 00 40 06 00"))


def test_apt_frame_may_arrive_a_byte_at_a_time():
    buffer, frames = bytearray(), []
    for byte in bytes.fromhex("ff 12 04 06 00 81 50 01 00 44 04 01 00"):
        buffer.append(byte)
        frames.append(cut_frame(buffer))
    assert frames == [None] * 12 + [Frame(POSITION, bytes.fromhex("01 00 44 04 01 00"))]


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda reply: reply[:-7] + b"\r\n", id="cut off with its checksum"),
        pytest.param(lambda reply: reply.replace(b" 105827", b" 105872"), id="swapped digits, same checksum"),
    ],
)
def test_zaber_position_that_passes_its_checksum_wrongly_is_asked_again(spoil):
    spoilt = []

    def once(reply):
        if b" 105827" in reply and not spoilt:
            spoilt.append(spoil(reply))
            return spoilt[0]
        return reply

    with connected(fake := FakeZaber(checksums=True)) as stage:
        fake.spoil_reply = once
        assert stage.move_to(10, Progress()) == pytest.approx(10, abs=2e-4)
    assert zaber.parse_reply(spoilt[0].decode().strip()).data != "105827"


def test_zaber_reply_with_a_wrong_checksum_is_dropped():
    assert zaber.parse_reply("@01 1 07 OK IDLE -- 12345:36").data == "12345"
    assert zaber.parse_reply("@01 1 07 OK IDLE -- 12346:36") is None


@pytest.mark.parametrize("position", ["nan,0,0", "1e999,0,0", "1.0.0,0,0", "1,2", "9" * 400 + ",0,0", "1\ufffd.0,0,0"])
def test_grbl_spoilt_number_is_no_position(position):
    assert grbl_replies.parse_status(f"<Idle|MPos:{position}|FS:0,0>") is None


def test_grbl_start_up_block_answers_nothing_of_ours():
    assert not grbl_replies.is_ok(">G20G91:ok")
    assert grbl_replies.parse_fault(">G1:error:22") is None


def test_no_flipped_bit_changes_a_strobe_reply():
    good = strobe.frame(7, "nelu3d-strobe 1 50000 25")
    for bit in range(8 * len(good)):
        buffer = bytearray(good + b"\n")
        buffer[bit // 8] ^= 1 << bit % 8
        assert strobe.parse_reply(cut_line(buffer)) is None


def test_endless_line_does_not_fill_the_memory():
    noise, buffer = random.Random(0), bytearray()
    for _ in range(100):
        buffer += noise.randbytes(1000).translate(None, b"\r\n")
        assert cut_line(buffer) is None
    assert len(buffer) <= MAX_LINE_BYTES
    buffer += b"ok\r\n"
    assert grbl_replies.is_ok(cut_line(buffer))

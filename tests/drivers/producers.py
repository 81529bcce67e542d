"""The two real GenTL producers that need no hardware. No other is ever loaded: a GigE producer would broadcast."""

import sys
from pathlib import Path

import genicam

VIKY = Path(genicam.__file__).with_name("viky.cti")
TLSIMU = Path(sys.prefix, "tlsimu", "genicam", "TLSimu.cti")  # installed by tools/second-producer

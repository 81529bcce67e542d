"""From a capture and a calibration to a surface."""

import os

# Unless told before it is loaded, torch's idle threads spin, and take the cores from our kernels and from the window.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

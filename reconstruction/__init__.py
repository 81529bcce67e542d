"""From a capture and a calibration to a surface."""

import os

# Unless told before they are loaded, the idle threads of torch and of NumPy's BLAS spin, and take the cores from our
# kernels and from the window.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

"""Every stage shares these threads, compiled kernels, torch devices and linear solvers."""

"""Threads, devices and solvers that every stage shares."""

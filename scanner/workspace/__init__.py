"""The folder that keeps profiles, calibrations, scans and logs."""

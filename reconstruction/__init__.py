"""The engine turns photographs and a calibration into a surface. `pipeline.py` lists the steps and their folders."""

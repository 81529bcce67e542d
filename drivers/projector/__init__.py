"""Every projector driver meets one of the two protocols in `contract.py`."""

"""Every linear stage and turntable meets a protocol in `contract.py`."""

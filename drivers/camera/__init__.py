"""Every camera driver meets the protocol in `contract.py`."""

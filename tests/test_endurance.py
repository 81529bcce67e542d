"""The short form of benchmarks/endurance.py."""

import logging

from benchmarks.endurance import endure
from nelu3d import Scanner
from tests.stored.workspaces import RIG, stored_workspace


def test_scan_after_scan_leaks_no_memory_thread_or_handle(tmp_path, monkeypatch):
    monkeypatch.setattr(logging.getLogger("nelu3d"), "propagate", False)  # or pytest would keep every log record
    with Scanner.open(RIG, stored_workspace(tmp_path)) as scanner:
        _, warm, *_, last = endure(scanner, scans=12, every=2)
    grown = last.since(warm)
    assert grown.objects < 8, grown  # fewer than one for each scan
    assert grown.memory_mb < 60, grown
    assert max(grown.threads, grown.handles) <= 0, grown

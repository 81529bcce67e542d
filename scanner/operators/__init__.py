"""Whoever does what needs hands: a person at a terminal, nobody, or the simulated person at a virtual bench."""

from nelu3d.scanner.operators.contract import Operator, OperatorAction, Unattended
from nelu3d.scanner.operators.terminal import Terminal, answer

__all__ = ["Operator", "OperatorAction", "Terminal", "Unattended", "answer"]

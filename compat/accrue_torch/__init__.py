"""Finds races between CUDA streams in a PyTorch program, on a machine with no GPU.

Run `python -m accrue_torch script.py`, or `pytest --accrue-races`. There is no other interface.

PYTEST_DONT_REWRITE: a checked process imports this before pytest can.
"""

__version__ = "0.1.0"

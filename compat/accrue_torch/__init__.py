"""Finds races between CUDA streams in a PyTorch program, on a machine with no GPU.

Run `python -m accrue_torch script.py`, or `pytest --accrue-races`. There is no other interface.
"""

__version__ = "0.1.0"

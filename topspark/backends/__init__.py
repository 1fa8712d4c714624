"""The back ends: `cpu`, `cuda` and `torch`, behind the protocol in `protocol.py`."""

"""Data sets in the layouts that papers publish."""

from zslbench.data.layouts.on_disk import OnDisk

__all__ = ["OnDisk"]

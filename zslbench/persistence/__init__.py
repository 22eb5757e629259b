"""A method's state in an HDF5 group, without pickle. docs/saving-state.md describes the format."""

from zslbench.persistence.instances import read_method, read_released_method, write_method

__all__ = ["read_method", "read_released_method", "write_method"]

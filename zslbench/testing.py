"""Conformance checks for a method, to run under pytest or with `zslbench plugin check`.

@pytest.mark.parametrize("check", zslbench.testing.CHECKS)
def test_conforms(check):
    zslbench.testing.check_method("mine", check)
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from zslbench.discovery.lookup import MethodSpec, find_method
from zslbench.discovery.registry import Registry
from zslbench.errors import ZslbenchError, blamed, unknown
from zslbench.kit import conformance as checks
from zslbench.kit.subject import Subject
from zslbench.support.devices import find_device
from zslbench.support.randomness import streams_restored

CHECKS: dict[str, str] = {name: check.__doc__ or "" for name, check in checks.CHECKS.items()}
"""Each check's name, and what it asks."""


class Finding(NamedTuple):
    """What one check found."""

    method: str
    check: str
    fault: str | None  # None if it passed


def findings(
    method: MethodSpec, names: Iterable[str] = CHECKS, *, preset: str | None = None, device: str | None = None
) -> Iterator[Finding]:
    """Run checks on a method, and yield what each finds.

    Args:
        method: A plugin's name, "FILE.py:Class", or the class.
        names: The checks. By default, all.
        preset: By default `small` or `fast`, if the method has one.
        device: By default, the configured one.

    Raises:
        ZslbenchError: If the method or a check is unknown.
    """
    subject = Subject(find_method(method, Registry.discover()), preset, find_device(device))
    for name in names:
        if name not in CHECKS:
            raise unknown("check", name, CHECKS)
        fault = None
        try:
            with blamed(f"{subject.method.name} fails {name}"), streams_restored(subject.device):
                checks.CHECKS[name](subject)
        except ZslbenchError as error:
            fault = str(error)
        yield Finding(subject.method.name, name, fault)


def check_method(
    method: MethodSpec, *names: str, preset: str | None = None, device: str | None = None
) -> None:
    """Assert that a method passes the named checks, or all. The arguments are those of `findings`.

    Raises:
        AssertionError: With each fault on a line.

    Example:
        >>> check_method("nearest.py:Nearest", "shapes", "one-row")
    """
    if faults := [
        found.fault
        for found in findings(method, names or CHECKS, preset=preset, device=device)
        if found.fault
    ]:
        raise AssertionError("\n".join(faults))

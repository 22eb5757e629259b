"""The methods and protocols of one command, each imported and digested once."""

from typing import Any, NamedTuple

from zslbench.discovery.definition import code_digest
from zslbench.discovery.lookup import MethodSpec, NamedMethod, find_method, names_file
from zslbench.discovery.registry import Registry
from zslbench.discovery.source import source_digest
from zslbench.protocol import Protocol, ProtocolSpec, find_protocol
from zslbench.results.record import ProtocolStamp


class ImportedMethod(NamedTuple):
    """A method, and the digest of all the code that its results depend on."""

    named: NamedMethod
    source: str


class ImportedProtocol(NamedTuple):
    """A protocol, what records say of it, and the digest of its code."""

    protocol: Protocol
    stamp: ProtocolStamp
    source: str


class Imports:
    """Turns specs into code. Another process that is sent one imports users' files for itself."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self._methods: dict[MethodSpec, ImportedMethod] = {}
        self._protocols: list[tuple[ProtocolSpec, ImportedProtocol]] = []  # an object need not be hashable

    def method(self, spec: MethodSpec) -> ImportedMethod:
        """Return the method that a spec names.

        Raises:
            ZslbenchError: If it cannot be found or imported.
        """
        if spec not in self._methods:
            named = find_method(spec, self.registry)
            self._methods[spec] = ImportedMethod(named, source_digest(named.cls))
        return self._methods[spec]

    def protocol(self, spec: ProtocolSpec) -> ImportedProtocol:
        """Return the protocol that a spec names.

        Raises:
            ZslbenchError: If it cannot be found, imported or configured.
        """
        for known, imported in self._protocols:
            if known == spec:
                return imported
        protocol = find_protocol(spec, self.registry)
        self._protocols.append(
            (spec, ImportedProtocol(protocol, _stamp(protocol), source_digest(type(protocol))))
        )
        return self._protocols[-1][1]

    def refresh(self, spec: MethodSpec) -> None:
        """Import a method's file again when it is next used, as the last file whose neighbours are importable."""
        if isinstance(spec, str) and names_file(spec):
            self._methods.pop(spec, None)

    def __getstate__(self) -> dict[str, Any]:
        return {"registry": self.registry, "_methods": {}, "_protocols": []}


def _stamp(protocol: Protocol) -> ProtocolStamp:
    cls = type(protocol)
    # A built-in's version is raised with its meaning. Other code is watched, in case its author forgets.
    built_in = cls.__module__.startswith("zslbench_plugins.")
    return ProtocolStamp(
        **protocol.model_dump(include=set(Protocol.model_fields)),
        kind=vars(cls).get("kind") or cls.__name__,
        options=protocol.options,
        code="" if built_in else code_digest(cls).source,
    )

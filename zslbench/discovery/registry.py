"""Finds the installed plugins. A broken one is reported and the rest still work."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, entry_points
from typing import Literal, NamedTuple, Self, get_args

import pluggy

from zslbench import hookspecs
from zslbench.errors import ZslbenchError, blamed, unknown
from zslbench.hookspecs import Entry

Kind = Literal["method", "dataset", "protocol", "encoder"]


class Offer(NamedTuple):
    """One entry, and the package that offers it."""

    kind: Kind
    entry: Entry
    package: str


@dataclass
class Registry:
    """What the installed plugins offer, and a sentence on each plugin that is broken."""

    offers: list[Offer] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)

    @classmethod
    def discover(cls) -> Self:
        """Ask every plugin for its entries. None of their targets is imported."""
        registry = cls()
        for point in entry_points(group=hookspecs.GROUP):
            package = point.dist.name if point.dist else point.module
            try:
                with blamed(f"The plugin '{point.value}' of package {package} is broken and was skipped"):
                    registry.offers += list(_offers(point, package))
            except ZslbenchError as error:
                registry.broken.append(str(error))
        return registry

    def has(self, kind: Kind, name: str) -> bool:
        """Whether a plugin offers this name, in any letter case."""
        return bool(self._named(kind, name))

    def find(self, kind: Kind, name: str, remedy: str = "") -> Entry:
        """The entry of this name, in any letter case."""
        offers = self._named(kind, name)
        if not offers:
            known = [offer.entry.name for offer in self.offers if offer.kind == kind]
            raise unknown(kind.replace("dataset", "data set"), name, known, remedy)
        if len(offers) > 1:
            raise ZslbenchError(_clash(offers))
        return offers[0].entry

    def methods_of(self, package: str | None) -> list[str]:
        """The methods that a package offers. None stands for every package but zslbench."""
        methods = [offer for offer in self.offers if offer.kind == "method"]
        if not package:
            return [offer.entry.name for offer in methods if offer.package != "zslbench"]
        return [offer.entry.name for offer in methods if _plain(offer.package) == _plain(package)]

    def problems(self) -> list[str]:
        """Return a sentence on each broken plugin, and on each name that two packages offer."""
        named = (self._named(offer.kind, offer.entry.name) for offer in self.offers)
        return self.broken + sorted({_clash(offers) for offers in named if len(offers) > 1})

    def _named(self, kind: Kind, name: str) -> list[Offer]:
        return [o for o in self.offers if o.kind == kind and o.entry.name.casefold() == name.casefold()]


def _offers(point: EntryPoint, package: str) -> Iterator[Offer]:
    # One manager for each plugin, so that a failure and an entry can be traced to their package.
    manager = pluggy.PluginManager(hookspecs.GROUP)
    manager.add_hookspecs(hookspecs)
    plugin = point.load()
    manager.register(plugin)
    manager.check_pending()
    if not manager.get_hookcallers(plugin):
        raise ZslbenchError("it has no function marked with @zslbench.hookimpl.")
    for kind in get_args(Kind):
        for entries in getattr(manager.hook, f"zslbench_{kind}s")():
            for entry in entries:
                if not (isinstance(entry, Entry) and isinstance(entry.name, str)):
                    raise ZslbenchError(f"zslbench_{kind}s must return named Entry objects, not {entry!r}.")
                yield Offer(kind, entry, package)


def _plain(package: str) -> str:
    return package.casefold().replace("_", "-")


def _clash(offers: list[Offer]) -> str:
    packages = " and ".join(sorted(offer.package for offer in offers))
    return f"The {offers[0].kind} '{offers[0].entry.name}' is offered by {packages}. Uninstall or rename one."

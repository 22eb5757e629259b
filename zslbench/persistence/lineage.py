"""Who answers for which part of a method's state.

A method may be one package's subclass of another's, as a user's subclass of a built-in is. Each package
numbers its own versions and migrates its own part, so that neither has to know when the other changes.
"""

from dataclasses import dataclass, replace
from itertools import groupby

from zslbench.discovery.definition import package_of
from zslbench.discovery.modules import BUILT_IN, is_local
from zslbench.errors import ZslbenchError, blamed
from zslbench.method import Method, Stored


@dataclass(frozen=True)
class Layer:
    """The classes that one package adds to a method's ancestry, the most derived first."""

    classes: tuple[type[Method], ...]

    @property
    def built_in(self) -> bool:
        """Whether these are zslbench's own."""
        return package_of(self.classes[0]) in BUILT_IN

    @property
    def version(self) -> int | None:
        """The `state_version` that these classes declare themselves."""
        return next(
            (vars(cls)["state_version"] for cls in self.classes if "state_version" in vars(cls)), None
        )

    def defines(self, name: str) -> bool:
        """Whether one of these classes defines a member itself."""
        return any(name in vars(cls) for cls in self.classes)

    def lift(self, stored: Stored, name: str) -> Stored:
        """Migrate a stored state to this layer's version, one step at a time.

        Args:
            stored: The part of the state that this layer answers for, with this layer's version of it.
            name: The method's name, for messages.

        Raises:
            ZslbenchError: If the stored version is newer, or a step is missing or fails.
        """
        present = self.version or 0
        if stored.version > present:
            remedy = "Upgrade zslbench." if self.built_in else "Use the code that saved it, or a later one."
            raise ZslbenchError(
                f"The saved state of '{name}' has version {stored.version}, and this code reads up to "
                f"version {present}. {remedy}"
            )
        migrating = self.classes[0] if self.defines("migrate") else Method
        while stored.version < present:
            with blamed(f"Method '{name}' cannot read its saved state of version {stored.version}"):
                lifted = migrating.migrate(stored)
                if not isinstance(lifted, Stored):
                    raise ZslbenchError("migrate() must return the Stored that it has lifted.")
            stored = replace(lifted, version=stored.version + 1)
        return stored


def layers(cls: type[Method]) -> list[Layer]:
    """Return a method's ancestry by package, the most basic first. Most methods have one layer."""
    ancestry = [base for base in cls.__mro__ if issubclass(base, Method) and base is not Method]
    return [Layer(tuple(classes)) for _, classes in groupby(ancestry, _author)][::-1]


def _author(cls: type) -> str:
    """A class's package. All the user's own files count as one, so that code can move between them."""
    package = package_of(cls)
    return "" if package not in BUILT_IN and is_local(package) else package


def declaring_class(cls: type[Method]) -> type | None:
    """Return the class whose `state` a method uses, or None if its attributes are saved as they are."""
    found = next(base for base in cls.__mro__ if "state" in vars(base))
    # Alone, it may be a member of the author's own that happens to have this name.
    is_meant = cls.restore is not Method.restore or cls.state_version is not None
    return found if found is not Method and is_meant else None

"""Which server an action was made on, kept with its restore data for an undo after the proxy has exited."""

import os
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from stayhand.mcp import naming
from stayhand.mcp.credentials import shown_command
from stayhand.mcp.kits import kit_named
from stayhand.model.text import storable

ORIGIN = "stayhand.mcp"


class Origin(Struct, frozen=True):
    kits: list[str]
    undone_by: str | None  # a kit, or else the policy's own `undo`
    command: str  # to show to a person, and never to run
    folder: str
    variables: dict[str, str]  # a kit's, which are no secret
    settings: list[str]  # the names of all that the server was given
    digest: str  # of their values

    @property
    def needs_server(self) -> bool:
        """Whether its undo does."""
        return self.undone_by is None or not kit_named(self.undone_by).undoes_alone


def origin_of(
    command: Sequence[str],
    headers: Mapping[str, str] | None,
    variables: Iterable[str],
    kits: list[str],
    undone_by: str | None,
) -> Origin:
    found = {name: storable(os.environ[name]) for name in variables if name in os.environ}
    given = naming.settings(command, headers)
    names, digest = sorted(map(storable, given)), naming.digest(command, given)
    return Origin(kits, undone_by, shown_command(command), storable(os.getcwd()), found, names, digest)

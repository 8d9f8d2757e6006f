"""The four file tools."""

from collections.abc import Callable, Iterable

from stayhand.gate.context import current
from stayhand.gate.gate import Gate
from stayhand.kits.files.bounds import Where
from stayhand.kits.files.changes import MOST_BYTES, FileChanges
from stayhand.kits.registering import Guarded, P, register
from stayhand.model.effect import Effect


class Files:
    """Registers `write_file`, `edit_file`, `move_file` and `delete_file`, for paths under `roots`."""

    def __init__(
        self,
        gate: Gate,
        roots: Where | Iterable[Where],
        *,
        protect: Where | Iterable[Where] = (),
        snapshots: Where | None = None,
        max_bytes: int = MOST_BYTES,
        prefix: str = "",
    ) -> None:
        self.changes = changes = FileChanges(gate, roots, protect=protect, snapshots=snapshots, max_bytes=max_bytes)

        def tool(function: Callable[P, None], preview: Callable[..., Effect]) -> Guarded[P, None]:
            name = prefix + function.__name__
            return register(gate, "undoable", name, function, preview=preview, undo=changes.undo, check=changes.check)

        def write_file(path: str, content: str) -> None:
            """Create a file, with any missing folders, or replace all that it holds."""
            changes.apply(current())

        def edit_file(path: str, old: str, new: str, replace_all: bool = False) -> None:
            """Replace the text `old` with `new` in a file. Unless `replace_all`, `old` must occur exactly once."""
            changes.apply(current())

        def move_file(source: str, destination: str) -> None:
            """Move or rename a file, link or folder. `destination` is its full new path, and must not exist."""
            changes.apply(current())

        def delete_file(path: str) -> None:
            """Delete a file, a link, or a folder with everything in it."""
            changes.apply(current())

        def preview_write(path: str, content: str) -> Effect:
            return changes.preview_write(path, content.encode())

        self.write_file = tool(write_file, preview_write)
        self.edit_file = tool(edit_file, changes.preview_edit)
        self.move_file = tool(move_file, changes.preview_move)
        self.delete_file = tool(delete_file, changes.preview_delete)

"""Writing, editing, moving and deleting files, each with an exact way back."""

from stayhand.kits.files.changes import FileChanges
from stayhand.kits.files.tools import Files

__all__ = ["FileChanges", "Files"]

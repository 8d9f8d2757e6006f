"""Soft deletion and updates of a SQLAlchemy table's rows, each with an exact way back."""

try:
    import sqlalchemy  # noqa: F401
except ImportError:
    raise ImportError("the rows kit needs an extra: install stayhand[rows]") from None

from stayhand.kits.rows.mixins import Provenance, SoftDelete
from stayhand.kits.rows.tools import Rows

__all__ = ["Provenance", "Rows", "SoftDelete"]

"""The web console and its JSON API, as an ASGI app."""

from typing import TYPE_CHECKING, Any

from stayhand.model.errors import BadInput

if TYPE_CHECKING:
    from stayhand.console.app import create_app

__all__ = ["create_app"]


def __getattr__(name: str) -> Any:
    if name != "create_app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        from stayhand.console.app import create_app
    except ModuleNotFoundError as error:
        raise BadInput(f"the console needs an extra: install stayhand[console] ({error})") from error
    return create_app

"""The web page: static files that call the same API as any other client."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastapi import FastAPI


def mount(app: "FastAPI") -> None:
    """Serve the page at `/` and its files under `/static`. They hold no data, so they need no key."""
    # Imported here, since the command line writes reports from this package and needs no FastAPI.
    from service.web.routes import router

    app.include_router(router)

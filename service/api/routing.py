"""What all routes share: unknown query parameters are refused, and errors are documented as problems."""

import difflib
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel

from engine import InputError


class StrictRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, known = super().get_route_handler(), self._query_names()

        async def strictly(request: Request) -> Response:
            for name in request.query_params:
                if name not in known:
                    close = difflib.get_close_matches(name[:60], known, n=1)
                    advice = (
                        f"Did you mean `{close[0]}`?" if close else f"It takes {', '.join(known) or 'none'}."
                    )
                    raise InputError(f"`{name[:60]}` is not a query parameter of this route. {advice}")
            return await handle(request)

        return strictly

    def _query_names(self) -> list[str]:
        names = []
        for parameter in self.dependant.query_params:
            kind = parameter.field_info.annotation
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                names += [field.alias or name for name, field in kind.model_fields.items()]
            else:
                names.append(parameter.alias)
        return names


def new_router(tag: str) -> APIRouter:
    return APIRouter(
        tags=[tag], route_class=StrictRoute, generate_unique_id_function=lambda route: route.name
    )


def also_as(*media_types: str) -> dict[int | str, dict[str, Any]]:
    """For `responses`: the files that a route can answer with, besides JSON."""
    return {
        200: {"content": {kind: {"schema": {"type": "string", "format": "binary"}} for kind in media_types}}
    }

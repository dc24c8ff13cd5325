"""What all routes share: unknown query parameters are refused, and errors are documented as problems."""

import difflib
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, get_args, get_origin

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel

from engine import InputError
from service.api.bodies import INLINE_BYTES
from service.readers import TooLargeError


class StrictRoute(APIRoute):
    """FastAPI parses only small bodies. An endpoint that takes others has the attribute `with_large_body`."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, repeatable = super().get_route_handler(), self._query_parameters()

        async def strictly(request: Request) -> Response:
            for name in request.query_params:
                if name not in repeatable:
                    raise _unknown(name[:60], list(repeatable))
                if not repeatable[name] and len(set(request.query_params.getlist(name))) > 1:
                    raise InputError(f"`{name}` takes one value, and was given several. Give it once.")
            if self.body_field and isinstance(getattr(request.state, "body", None), Path):
                return await getattr(self.endpoint, "with_large_body", _too_large)(request)
            return await handle(request)

        return strictly

    def _query_parameters(self) -> dict[str, bool]:
        """Each name, and whether it may be repeated."""
        kinds: dict[str, Any] = {}
        for parameter in self.dependant.query_params:
            kind = parameter.field_info.annotation
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                kinds |= {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
            else:
                kinds[parameter.alias] = kind
        return {
            name: any(get_origin(part) is list for part in (kind, *get_args(kind)))
            for name, kind in kinds.items()
        }


async def _too_large(request: Request) -> Response:
    raise TooLargeError(f"This route takes a few short fields, and at most {INLINE_BYTES:,} bytes.")


def _unknown(name: str, known: list[str]) -> InputError:
    close = difflib.get_close_matches(name, known, n=1)
    advice = f"Did you mean `{close[0]}`?" if close else f"It takes {', '.join(known) or 'none'}."
    return InputError(f"`{name}` is not a query parameter of this route. {advice}")


def new_router(tag: str) -> APIRouter:
    return APIRouter(
        tags=[tag], route_class=StrictRoute, generate_unique_id_function=lambda route: route.name
    )


def also_as(*media_types: str) -> dict[int | str, dict[str, Any]]:
    """For `responses`: the files that a route can answer with, besides JSON."""
    return {
        200: {"content": {kind: {"schema": {"type": "string", "format": "binary"}} for kind in media_types}}
    }

"""The routes of the page and its files."""

from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles

from service.web.assets import STATIC, policy

HEADERS = {
    "Content-Security-Policy": policy("'self'", more="connect-src 'self'; frame-ancestors 'none'"),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",  # browsers revalidate, so an upgrade never mixes old and new modules
}

router = APIRouter(include_in_schema=False)
_files = StaticFiles(directory=STATIC)


@router.get("/")
async def page(request: Request) -> Response:
    return await static_file("index.html", request)


@router.get("/static/{path:path}")
async def static_file(path: str, request: Request) -> Response:
    response = await _files.get_response(path, request.scope)
    response.headers.update(HEADERS)
    return response

"""Every error as an RFC 9457 problem document."""

import json
import logging
from dataclasses import asdict
from http import HTTPStatus
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from engine import FitError, InputError
from service import errors
from service.logs import log, request_id
from service.readers import ReadError, Suggestion, TooLargeError
from service.submissions import explained

MEDIA_TYPE = "application/problem+json"
# The first that matches counts.
_STATUS: dict[type[Exception], int] = {
    TooLargeError: 413,
    InputError: 422,
    FitError: 422,
    errors.MemoryLimitError: 422,
    errors.TimeLimitError: 422,
    errors.ForbiddenError: 403,
    errors.ShareFullError: 507,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.BusyError: 429,
    errors.UnavailableError: 503,
    errors.CrashError: 503,
    ClientDisconnect: 400,
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "2"},
}


class Problem(BaseModel):
    type: str = Field(examples=["about:blank"])
    title: str = Field(examples=["Unprocessable Entity"])
    status: int = Field(examples=[422])
    detail: str = Field(description="What is wrong, and what to do.")
    request: str = Field(description="The id under which the server logged this request.")
    suggestions: list[Suggestion] = Field(
        [], description="For an upload: sets of options that read the file."
    )


def problem(status: int, detail: str, headers: Any = None, **more: Any) -> Response:
    title = HTTPStatus(status).phrase
    body = {
        "type": "about:blank",
        "title": title,
        "status": status,
        "detail": detail,
        "request": request_id.get(),
        **more,
    }
    # `json` escapes the lone surrogates that a quoted input may hold, where orjson would refuse them.
    return Response(json.dumps(body), status, {**_HEADERS.get(status, {}), **(headers or {})}, MEDIA_TYPE)


def problem_of(error: Exception) -> Response:
    if errors.is_disk_full(error):
        return problem(507, str(errors.DiskFullError()))
    status = next((status for kind, status in _STATUS.items() if isinstance(error, kind)), 500)
    if status == 500:
        log("request failed", logging.ERROR, error)
        return problem(500, "This met a fault in ldsfit. The server's log has the details, under `request`.")
    if status == 503 and error.__cause__:
        log("request put off", logging.WARNING, reason=str(error.__cause__))
    if isinstance(error, ReadError):
        return problem(status, str(error), suggestions=[asdict(each) for each in error.suggestions])
    return problem(status, str(error))


async def on_http_error(request: Request, error: Any) -> Response:
    details = {
        "Not Found": f"There is nothing at {request.scope['path'][:200]}. /docs lists the routes.",
        "Method Not Allowed": f"This route does not take {request.method}. /docs lists the routes.",
        "There was an error parsing the body": "The body cannot be decoded. Send a JSON object, in UTF-8.",
    }
    return problem(error.status_code, details.get(error.detail, error.detail), error.headers)


async def on_invalid_request(request: Request, error: Any) -> Response:
    return problem(422, explained(error.errors()))


HANDLERS: dict[Any, Any] = {HTTPException: on_http_error, RequestValidationError: on_invalid_request}

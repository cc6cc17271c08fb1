"""Serves the dashboard's files. They hold no data, so they need no key."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles

router = APIRouter(include_in_schema=False)
CHART_LIBRARY = "plotly.min.js"
CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self';"
    # Plotly brings its styles inline.
    " style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": CONTENT_POLICY,
    "X-Content-Type-Options": "nosniff",
    # Browsers check with the ETag, so an upgrade never mixes old files with new ones.
    "Cache-Control": "no-cache",
}
_OWN_FILES = StaticFiles(directory=Path(__file__).with_name("static"))
_PLOTLY_FILES = StaticFiles(packages=[("plotly", "package_data")])


@router.get("/static/{file}")
async def dashboard_file(file: str, request: Request) -> Response:
    files = _PLOTLY_FILES if file == CHART_LIBRARY else _OWN_FILES
    response = await files.get_response(file, request.scope)
    response.headers.update(HEADERS)
    return response


@router.get("/")
async def dashboard(request: Request) -> Response:
    return await dashboard_file("index.html", request)


@router.get("/favicon.ico")
async def favicon(request: Request) -> Response:
    return await dashboard_file("icon.svg", request)

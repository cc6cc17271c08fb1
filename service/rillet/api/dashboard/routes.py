"""Serves the dashboard and the API's reference page. They hold no data, so they need no key."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles

router = APIRouter(include_in_schema=False)
CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data:;"
    # Plotly brings its styles inline, and Swagger UI its icons as data.
    " style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": CONTENT_POLICY,
    "X-Content-Type-Options": "nosniff",
    # Browsers check with the ETag, so an upgrade never mixes old files with new ones.
    "Cache-Control": "no-cache",
}
_OWN_FILES = StaticFiles(directory=Path(__file__).with_name("static"))
_SWAGGER_FILES = StaticFiles(packages=[("fastapi_offline", "static")])
_LIBRARIES = {
    "plotly.min.js": StaticFiles(packages=[("plotly", "package_data")]),
    "swagger-ui-bundle.js": _SWAGGER_FILES,
    "swagger-ui.css": _SWAGGER_FILES,
}


@router.get("/static/{file}")
async def dashboard_file(file: str, request: Request) -> Response:
    response = await _LIBRARIES.get(file, _OWN_FILES).get_response(file, request.scope)
    response.headers.update(HEADERS)
    return response


@router.get("/")
async def dashboard(request: Request) -> Response:
    return await dashboard_file("index.html", request)


@router.get("/docs")
async def docs(request: Request) -> Response:
    return await dashboard_file("docs.html", request)


@router.get("/favicon.ico")
async def favicon(request: Request) -> Response:
    return await dashboard_file("icon.svg", request)

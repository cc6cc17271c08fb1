"""The OpenAPI document: FastAPI's own, plus the hot routes, the specs and the errors."""

from importlib.metadata import version
from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from rillet.api.guard import HEALTH_PATHS, Role
from rillet.api.hot import HotRoute, HotRoutes
from rillet.api.params import ReadParams
from rillet.api.replies import PROBLEM_TYPE
from rillet.learners.base import Json
from rillet.learners.registry import algorithms_of, all_algorithms, learner_type

_SCHEMAS = "#/components/schemas/"
_PROBLEM = {
    "type": "object",
    "required": ["title", "status", "detail"],
    "properties": {
        "title": {"type": "string"},
        "status": {"type": "integer"},
        "detail": {"type": "string", "description": "The cause."},
        "row": {"type": "integer", "description": "Counted from 1."},
        "field": {"type": "string"},
    },
}
_NAME = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A repeat of the request with the same key takes effect once.",
    "schema": {"type": "string"},
}


def _event_body(example: Json) -> Json:
    event: Json = {"type": "object"}
    text = {"schema": {"type": "string"}}
    return {
        "application/json": {
            "schema": {"oneOf": [event, {"type": "array", "items": event}]},
            "example": example,
        },
        "application/x-ndjson": text,
        "text/csv": text,
        "application/vnd.apache.arrow.stream": {"schema": {"type": "string", "format": "binary"}},
    }


def _query(params: type[BaseModel]) -> list[Json]:
    schema = params.model_json_schema()
    return [
        {"name": name, "in": "query", "required": name in schema.get("required", ()), "schema": one}
        for name, one in schema["properties"].items()
    ]


def _hot_operation(method: str, route: HotRoute) -> Json:
    request, reply = route.example
    answer = {"application/json": {"schema": {"type": "object"}, "example": reply}}
    operation: Json = {
        "tags": ["events"],
        "operationId": route.name,
        "summary": route.summary,
        "parameters": [_NAME],
        "responses": {"200": {"description": "Done.", "content": answer}},
    }
    if issubclass(route.params, ReadParams):
        operation["parameters"] += [*_query(route.params), _IDEMPOTENCY_KEY]
        operation["requestBody"] = {"required": True, "content": _event_body(request)}
    elif route.body:
        operation["parameters"] += _query(route.params)
        operation["parameters"] += [_IDEMPOTENCY_KEY] * (route.role > Role.READ)
        [schema], _ = msgspec.json.schema_components([route.body], ref_template=_SCHEMAS + "{name}")
        body = {"schema": schema, "example": request}
        operation["requestBody"] = {"required": True, "content": {"application/json": body}}
    elif method == "GET":
        operation["parameters"] += _query(route.params)
    else:
        body = {"schema": route.params.model_json_schema(), "example": request}
        operation["requestBody"] = {"required": True, "content": {"application/json": body}}
    return operation


def _spec_schemas() -> Json:
    types = {
        (kind, algorithm): learner_type(kind, algorithm).spec_type
        for kind, algorithm in all_algorithms()
    }
    wanted: list[Any] = [(spec, "validation") for spec in dict.fromkeys(types.values())]
    references, shared = models_json_schema(wanted, ref_template=_SCHEMAS + "{model}")
    definitions, choices = shared["$defs"], []
    for (kind, algorithm), spec in types.items():
        definition = definitions[references[spec, "validation"]["$ref"].removeprefix(_SCHEMAS)]
        fixed = {"kind": {"const": kind}, "algorithm": {"const": algorithm}}
        required = set(definition["required"])
        if algorithm == algorithms_of(kind)[0]:
            required.remove("algorithm")
        properties = definition["properties"] | fixed
        own = {
            "title": f"{kind}: {algorithm}",
            "properties": properties,
            "required": sorted(required),
        }
        choices.append(definition | own)
    schemas: Json = definitions | {"Spec": {"anyOf": choices}}
    return schemas


def build_document(app: FastAPI, hot_routes: HotRoutes) -> Json:
    document = get_openapi(
        title=app.title, version=version("rillet"), summary=app.summary, routes=app.routes
    )
    for (method, tail), route in hot_routes.items():
        path = document["paths"].setdefault(f"/v1/models/{{name}}/{tail}", {})
        path[method.lower()] = _hot_operation(method, route)
    problem = {PROBLEM_TYPE: {"schema": {"$ref": f"{_SCHEMAS}Problem"}}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = {"description": "An error.", "content": problem}
            if path.encode() not in HEALTH_PATHS:
                operation["security"] = [{"key": []}, {}]
    bodies = [route.body for route in hot_routes.values() if route.body]
    _, of_bodies = msgspec.json.schema_components(bodies, ref_template=_SCHEMAS + "{name}")
    document["components"] = {
        "schemas": _spec_schemas() | of_bodies | {"Problem": _PROBLEM},
        "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
    }
    return document

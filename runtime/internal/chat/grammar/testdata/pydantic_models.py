"""Writes schemas/pydantic-*.json. Needs pydantic and email-validator; last run with pydantic 2.14.4."""

# Pydantic need not be installed to check this file.
# mypy: allow-subclassing-any

import datetime
import enum
import ipaddress
import json
import pathlib
import uuid
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, EmailStr, Field, HttpUrl


class Unit(enum.Enum):
    CELSIUS = "celsius"
    FAHRENHEIT = "fahrenheit"


class Weather(BaseModel):
    """Asks for a forecast."""

    city: str = Field(description="Where", min_length=1, max_length=40)
    unit: Unit = Unit.CELSIUS
    days: int | None = Field(default=None, ge=1, le=14)


class Address(BaseModel):
    model_config = ConfigDict(extra="forbid")
    street: str = Field(max_length=30)
    postcode: str = Field(pattern=r"^\d{5}(-\d{4})?$")


class User(BaseModel):
    id: uuid.UUID
    email: EmailStr
    born: datetime.date
    addresses: list[Address] = Field(max_length=2)


class Event(BaseModel):
    starts: datetime.datetime
    lasts: datetime.timedelta
    reminder: datetime.time | None = None
    link: HttpUrl
    host: ipaddress.IPv4Address | ipaddress.IPv6Address


class Number(BaseModel):
    kind: Literal["number"] = "number"
    value: float


class Sum(BaseModel):
    kind: Literal["sum"] = "sum"
    left: "Term"
    right: "Term"


Term = Annotated[Number | Sum, Field(discriminator="kind")]


class Expression(BaseModel):
    root: Term


class Tree(BaseModel):
    name: str = Field(max_length=8)
    children: list["Tree"] = []


class Report(BaseModel):
    confidence: float = Field(gt=0, le=1)
    point: tuple[float, float]
    counts: dict[str, int]
    extra: dict[str, Any] | None = None


folder = pathlib.Path(__file__).parent / "schemas"
for model in (Weather, User, Event, Expression, Tree, Report):
    path = folder / f"pydantic-{model.__name__.lower()}.json"
    path.write_text(json.dumps(model.model_json_schema()) + "\n")

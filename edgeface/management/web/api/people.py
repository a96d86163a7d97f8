"""API routes for people, their photos and their credentials."""

from datetime import UTC, date, datetime
from typing import Any, Self, cast

from flask import Response, request
from pydantic import AwareDatetime, Field, StrictBool, model_validator

from edgeface.errors import EdgefaceError
from edgeface.management.services import credentials, guests, people, photos
from edgeface.management.web.api.routing import (
    MAX_ROW_ID,
    OffsetQuery,
    Page,
    RequestModel,
    ResponseModel,
    add_route,
    build_offset_page,
)
from edgeface.management.web.auth import Role, may_read_cards
from edgeface.management.web.forms import get_site, get_worker_pool
from edgeface.management.web.worker_jobs import enroll_files
from edgeface.site import faces
from edgeface.site import people as stored_people
from edgeface.site.credentials import MAX_CARDS_PER_PERSON
from edgeface.site.groups import get_group_ids_by_name

MAX_UPLOAD_BYTES = 64 * 2**20
MAX_UPLOAD_PARTS = 50
_PHOTO_PATH = f"/people/<person_id>/photos/<int(max={MAX_ROW_ID}):photo_id>"


class Person(ResponseModel):
    id: str
    name: str
    external_id: str | None
    enrolled_at: AwareDatetime
    all_doors: bool
    groups: list[str]
    group_ids: list[str]
    suspended: bool
    first_day: date | None
    last_day: date | None
    valid_from: AwareDatetime | None
    valid_until: AwareDatetime | None
    single_use: bool
    consent_day: date | None
    consent_note: str
    consent_withdrawn: bool
    photos: int
    cards: list[str] | None
    """Null for the role viewer, because a card can be cloned from its number."""
    has_pin: bool
    has_duress_pin: bool


class PersonQuery(OffsetQuery):
    search: str = ""
    """Part of a name, a whole external id or, except for the role viewer, a whole card number."""
    group_id: str | None = None


class PersonPatch(RequestModel):
    """An absent key leaves its value unchanged."""

    name: str = ""
    external_id: str | None = None
    all_doors: StrictBool = False
    """True grants every door at any time. False leaves only the doors of the person's groups."""
    group_ids: list[str] = Field([], max_length=1000)
    """Replaces the person's groups, and sets all_doors to false."""
    cards: list[str] = Field([], max_length=MAX_CARDS_PER_PERSON)
    """Replaces the person's cards."""
    first_day: date | None = None
    last_day: date | None = None
    suspended: StrictBool = False
    consent_day: date | None = None
    consent_note: str = ""

    @model_validator(mode="after")
    def _validate_access(self) -> Self:
        if self.all_doors and "group_ids" in self.model_fields_set:
            raise ValueError("give either all_doors: true or group_ids")
        return self


class NewPerson(PersonPatch):
    """Without all_doors or group_ids, a person gets every door only if the site has no group."""

    name: str


class NewGuest(RequestModel):
    name: str
    valid_from: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    """By default now."""
    valid_until: AwareDatetime
    group_ids: list[str] = Field([], max_length=1000)
    all_doors: StrictBool = False
    single_use: StrictBool = False


class Guest(ResponseModel):
    id: str
    pin: str
    """It cannot be retrieved later."""


class NewCard(RequestModel):
    number: str


class NewPin(RequestModel):
    pin: str


class Photo(ResponseModel):
    id: int
    added_at: AwareDatetime
    quality: float


class PhotoResult(ResponseModel):
    label: str
    status: str
    """One of: enrolled, already enrolled, refused."""
    cause: str
    quality: float | None


class EnrollmentResult(ResponseModel):
    results: list[PhotoResult]


def _serialize_people(persons: list[stored_people.Person]) -> list[dict[str, Any]]:
    group_ids = get_group_ids_by_name(get_site())
    return [
        vars(person)
        | {
            "group_ids": [group_ids[name] for name in person.groups if name in group_ids],
            "cards": person.cards if may_read_cards() else None,
        }
        for person in persons
    ]


def _build_update(patch: PersonPatch, had_all_doors: bool) -> people.PersonUpdate:
    update = patch.model_dump(exclude_unset=True)
    all_doors = update.pop("all_doors", None)
    if all_doors:
        update["group_ids"] = None
    elif all_doors is False and had_all_doors:
        update.setdefault("group_ids", [])
    return cast(people.PersonUpdate, update)


@add_route("GET", "/people", Role.VIEWER, Page[Person])
def list_people(query: PersonQuery) -> dict[str, Any]:
    """List people, ordered by name."""
    persons = stored_people.list_people(
        get_site(),
        query.search,
        query.limit + 1,
        query.offset,
        group_id=query.group_id,
        match_cards=may_read_cards(),
    )
    return build_offset_page(_serialize_people(persons), query)


@add_route("GET", "/people/<person_id>", Role.VIEWER, Person)
def get_person(person_id: str) -> dict[str, Any]:
    """Get a person."""
    return _serialize_people([stored_people.get_person(get_site(), person_id)])[0]


@add_route("POST", "/people", Role.OPERATOR, Person, 201)
def create_person(json: NewPerson) -> dict[str, Any]:
    """Create a person."""
    return get_person(people.create_person(get_site(), json.name, _build_update(json, had_all_doors=True)))


@add_route("PATCH", "/people/<person_id>", Role.OPERATOR, Person)
def update_person(person_id: str, json: PersonPatch) -> dict[str, Any]:
    """Change a person."""
    with get_site().write():
        had_all_doors = stored_people.get_person(get_site(), person_id).all_doors
        people.update_person(get_site(), person_id, _build_update(json, had_all_doors))
    return get_person(person_id)


@add_route("DELETE", "/people/<person_id>", Role.OPERATOR, status=204)
def remove_person(person_id: str) -> None:
    """Erase a person, with their photos and credentials."""
    people.remove_person(get_site(), person_id)


@add_route("DELETE", "/people/<person_id>/consent", Role.OPERATOR, status=204)
def withdraw_consent(person_id: str) -> None:
    """Withdraw a person's consent, which erases their photos and templates."""
    people.withdraw_consent(get_site(), person_id)


@add_route("POST", "/guests", Role.OPERATOR, Guest, 201)
def create_guest(json: NewGuest) -> Guest:
    """Create a guest with a generated PIN that is valid between two times."""
    guest = guests.create_guest(
        get_site(),
        json.name,
        json.valid_from.timestamp(),
        json.valid_until.timestamp(),
        group_ids=json.group_ids,
        all_doors=json.all_doors,
        single_use=json.single_use,
    )
    return Guest(id=guest.subject_id, pin=guest.pin)


@add_route("GET", "/people/<person_id>/photos", Role.VIEWER, Page[Photo])
def list_photos(person_id: str, query: OffsetQuery) -> dict[str, Any]:
    """List a person's photos."""
    stored_people.get_person(get_site(), person_id)
    return build_offset_page(faces.list_samples(get_site(), person_id)[query.offset :], query)


@add_route("POST", "/people/<person_id>/photos", Role.OPERATOR, EnrollmentResult)
def add_photos(person_id: str) -> object:
    """Enroll the files of a multipart/form-data body, or one image that is the whole body."""
    request.max_content_length, request.max_form_parts = MAX_UPLOAD_BYTES, MAX_UPLOAD_PARTS
    if request.mimetype == "multipart/form-data":
        files = [(file.filename or name, file.read()) for name, file in request.files.items(multi=True)]
    else:
        files = [("body", request.get_data())]
    result, _ = get_worker_pool().run_job(get_site().directory, enroll_files, person_id, files, trust=False)
    if result.failed:
        causes = "; ".join(f"{photo.label}: {photo.cause}" for photo in result.results)
        raise EdgefaceError(f"No photo was enrolled. {causes or 'The body has no file.'}")
    return result


@add_route("GET", _PHOTO_PATH, Role.VIEWER)
def get_photo(person_id: str, photo_id: int) -> Response:
    """Get the stored face crop of a photo, as image/jpeg."""
    return Response(faces.load_chip(get_site(), person_id, photo_id), mimetype="image/jpeg")


@add_route("DELETE", _PHOTO_PATH, Role.OPERATOR, status=204)
def remove_photo(person_id: str, photo_id: int) -> None:
    """Erase a photo."""
    photos.remove_photo(get_site(), person_id, photo_id)


@add_route("POST", "/people/<person_id>/cards", Role.OPERATOR, Person, 201)
def add_card(person_id: str, json: NewCard) -> dict[str, Any]:
    """Add a card."""
    credentials.add_card(get_site(), person_id, json.number)
    return get_person(person_id)


@add_route("DELETE", "/people/<person_id>/cards/<number>", Role.OPERATOR, status=204)
def remove_card(person_id: str, number: str) -> None:
    """Remove a card."""
    credentials.remove_card(get_site(), person_id, number)


@add_route("PUT", "/people/<person_id>/<any(pin, duress_pin):pin_type>", Role.OPERATOR, status=204)
def set_pin(person_id: str, pin_type: str, json: NewPin) -> None:
    """Set a PIN or a duress PIN."""
    credentials.set_pin(get_site(), person_id, json.pin, duress=pin_type == "duress_pin")


@add_route("DELETE", "/people/<person_id>/<any(pin, duress_pin):pin_type>", Role.OPERATOR, status=204)
def remove_pin(person_id: str, pin_type: str) -> None:
    """Remove a PIN or a duress PIN."""
    credentials.remove_pin(get_site(), person_id, duress=pin_type == "duress_pin")

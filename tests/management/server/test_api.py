import io
import json
import time

import pytest

from edgeface.access.events import Event, Kind, Method
from edgeface.access.reasons import Reason
from edgeface.management.services import groups, tokens
from edgeface.management.services.people import create_person
from edgeface.management.web.api.routing import MAX_JSON_BYTES
from edgeface.samples import render_frame
from edgeface.site.accounts import disable_server_credentials
from edgeface.site.people import count_people, get_person
from edgeface.site.tokens import get_token_by_name
from tests.support.server import create_api_client, create_session_client, store_events
from tests.support.sites import add_offline_door, add_weekly_schedule, encode_jpeg

PEOPLE = "/api/v1/people"


@pytest.fixture
def client(app, site):
    return create_api_client(app, site, "admin", "payroll")


def fetch_all_pages(client, path):
    items = []
    while path:
        page = client.get(path).json
        items += page["items"]
        path = page["next"]
    return items


def test_token_is_rejected_after_restore_and_after_revocation(client, site):
    token_id = get_token_by_name(site, "payroll").id
    assert client.get(PEOPLE).status_code == 200
    disable_server_credentials(site)
    assert client.get(PEOPLE).status_code == 401
    tokens.enable_token(site, token_id)
    assert client.get(PEOPLE).status_code == 200
    tokens.revoke_token(site, token_id)
    response = client.get(PEOPLE)
    assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_person_lifecycle_is_logged_and_erased_from_change_log(client, site):
    person = client.post(
        PEOPLE, json={"name": "Zoë Quill", "cards": ["35:20508"], "last_day": "2099-03-31"}
    ).json
    path = f"{PEOPLE}/{person['id']}"
    assert (person["all_doors"], person["cards"], person["last_day"]) == (True, ["35:20508"], "2099-03-31")
    assert client.put(f"{path}/pin", json={"pin": "123456"}).status_code == 400
    assert client.put(f"{path}/duress_pin", json={"pin": "481937"}).status_code == 204
    assert client.post(f"{path}/cards", json={"number": "777001"}).status_code == 201
    assert client.delete(f"{path}/cards/35:20508").status_code == 204
    person = client.patch(path, json={"suspended": True, "name": "Zoë Marsh"}).json
    assert [person[key] for key in ("suspended", "cards", "has_pin", "has_duress_pin")] == [
        True,
        ["777001"],
        False,
        True,
    ]
    assert person["last_day"] == "2099-03-31"
    changes = client.get("/api/v1/changes").json["items"]
    assert (changes[0]["source"], changes[0]["actor"], changes[0]["subject_name"]) == (
        "api",
        "payroll",
        "Zoë Marsh",
    )

    assert client.delete(path).status_code == 204
    assert client.get(path).status_code == client.delete(path).status_code == 404
    changes = [
        change for change in fetch_all_pages(client, "/api/v1/changes?limit=2") if change["subject_id"]
    ]
    assert [changes[0]["action"], changes[-1]["action"]] == ["person.remove", "person.add"]
    assert not any(change["subject_name"] or change["detail"] for change in changes)
    database = (site.directory / "site.db").read_bytes()
    assert not any(text in database for text in (b"Quill", b"Marsh", b"777001", b"35:20508"))


def test_access_is_granted_only_explicitly(client, site):
    group_id, door_id = (
        client.post("/api/v1/groups", json={"name": "Staff"}).json["id"],
        add_offline_door(site, "Front"),
    )
    subject_id = client.post(PEOPLE, json={"name": "Ann"}).json["id"]
    path, group_path = f"{PEOPLE}/{subject_id}", f"/api/v1/groups/{group_id}"

    def patch_access(**body):
        status = client.patch(path, json=body).status_code
        person = get_person(site, subject_id)
        return status, person.all_doors, person.groups

    assert patch_access(group_ids=None) == patch_access(all_doors="yes") == (422, False, [])
    assert patch_access(all_doors=True, group_ids=[]) == patch_access(groups=["Staff"]) == (422, False, [])
    assert patch_access(group_ids=["missing"]) == (404, False, [])
    assert patch_access(all_doors=True) == (200, True, [])
    assert patch_access(all_doors=False) == (200, False, [])
    assert patch_access(group_ids=[group_id]) == patch_access(all_doors=False) == (200, False, ["Staff"])

    schedule_id = add_weekly_schedule(site, "Office")
    assert client.get("/api/v1/schedules").json["items"][0]["hours"] == "mon-fri 08:00-18:00"
    for permit, status in (
        ("null/always", 404),
        (f"{door_id}/None", 404),
        (f"{door_id}/{schedule_id}", 204),
        ("all/always", 204),
    ):
        assert client.put(f"{group_path}/permits/{permit}").status_code == status
    assert client.delete(f"{group_path}/permits/all/always").status_code == 204
    assert client.get(group_path).json["permits"] == [{"door_id": door_id, "schedule_id": schedule_id}]
    assert client.delete(f"{group_path}/members/{subject_id}").status_code == 204
    assert client.get(path).json["group_ids"] == []


@pytest.mark.parametrize(
    ("body", "content_type", "status"),
    [
        ('{"suspended": true', "application/json", 400),
        ("", "application/json", 400),
        ("[]", "application/json", 400),
        ('{"name": "\\ud800"}', "application/json", 400),
        ('{"name": ' + "[" * 5000, "application/json", 400),
        ('{"suspended": true}', "application/x-www-form-urlencoded", 415),
        ('{"suspend": true}', "application/json", 422),
        ('{"name": null}', "application/json", 422),
        ('{"last_day": "31/03/2027"}', "application/json", 422),
        (" " * MAX_JSON_BYTES + "{}", "application/json", 413),
    ],
    ids=range(10),
)
def test_invalid_body_gets_json_error_and_changes_nothing(client, site, body, content_type, status):
    person = get_person(site, create_person(site, "Ann"))
    response = client.patch(f"{PEOPLE}/{person.id}", data=body, content_type=content_type)
    assert (response.status_code, set(response.json)) == (status, {"error", "field"})
    assert get_person(site, person.id) == person


def test_body_with_byte_order_mark_is_accepted(client):
    body = '{"name": "Zoë"}'.encode("utf-8-sig")
    assert client.post(PEOPLE, data=body, content_type="application/json").json["name"] == "Zoë"


def test_validation_error_omits_submitted_pin(client, site):
    response = client.put(f"{PEOPLE}/{create_person(site, 'Ann')}/pin", json={"pin": 481937})
    assert (response.status_code, response.json["field"]) == (422, "pin")
    assert "481937" not in response.text


def test_people_pages_cover_every_match_once(client, site):
    group_id = groups.create_group(site, "Staff")
    with site.write():
        for index in range(7):
            create_person(site, f"Zoë {index}", {"group_ids": [group_id] * (index % 2)})
    names = [person["name"] for person in fetch_all_pages(client, f"{PEOPLE}?limit=2&search=zoe")]
    assert names == [f"Zoë {index}" for index in range(7)]
    assert len(fetch_all_pages(client, f"{PEOPLE}?limit=3&group_id={group_id}")) == 3
    for query in ("limit=0", "limit=1001", "offset=-1", f"offset={10**30}", "serach=zoe"):
        assert client.get(f"{PEOPLE}?{query}").status_code == 422


def test_photos_enroll_from_multipart_and_raw_body(client, site):
    path = f"{PEOPLE}/{create_person(site, 'Ann')}"
    jpegs = [encode_jpeg(render_frame(26, index)) for index in range(3)]
    files = [(io.BytesIO(jpeg), f"{index}.jpg") for index, jpeg in enumerate([*jpegs[:2], b"text"])]
    results = client.post(f"{path}/photos", data={"photos": files}).json["results"]
    assert [result["status"] for result in results] == ["enrolled", "enrolled", "refused"]
    assert client.post(f"{path}/photos", data=jpegs[2], content_type="image/jpeg").status_code == 200
    assert client.post(f"{path}/photos", data=b"text", content_type="image/jpeg").status_code == 400
    photos = fetch_all_pages(client, f"{path}/photos?limit=2")
    assert len(photos) == 3
    photo_path = f"{path}/photos/{photos[0]['id']}"
    response = client.get(photo_path)
    assert (response.mimetype, response.data[:2]) == ("image/jpeg", b"\xff\xd8")
    assert (client.delete(photo_path).status_code, client.get(photo_path).status_code) == (204, 404)
    assert client.delete(f"{path}/consent").status_code == 204
    assert client.post(f"{path}/photos", data=jpegs[0], content_type="image/jpeg").status_code == 400
    assert client.get(path).json["photos"] == 0


def test_guest_requires_time_zone_and_returns_pin(client, site):
    body = {"name": "Guest", "valid_from": "2020-01-01T08:00:00", "valid_until": time.time() + 3600}
    assert client.post("/api/v1/guests", json=body).json["field"] == "valid_from"
    assert not count_people(site)
    guest = client.post("/api/v1/guests", json=body | {"valid_from": time.time()}).json
    assert guest["pin"].isdigit()
    assert get_person(site, guest["id"]).has_pin


def test_events_page_by_cursor_and_alarms_stay_until_acknowledged(client, site):
    now = time.time()
    events = [Event(Kind.GRANTED, now - 10 + index, method=Method.PIN) for index in range(5)]
    store_events(
        site, add_offline_door(site, "Front"), [*events, Event(Kind.ALARM, now, reason=Reason.TAMPER)]
    )
    ids = [event["id"] for event in fetch_all_pages(client, "/api/v1/events?limit=2&event=granted")]
    assert ids == [5, 4, 3, 2, 1]
    response = client.get("/api/v1/events?since=soon")
    assert (response.status_code, response.json["field"]) == (400, "since")
    [alarm] = client.get("/api/v1/alarms").json["items"]
    assert (alarm["door"], alarm["reason"]) == ("Front", "tamper")
    assert client.post(f"/api/v1/alarms/{alarm['id']}/acknowledge").status_code == 204
    assert client.get("/api/v1/alarms").json["items"] == []


def test_viewer_never_sees_card_number(app, client, site):
    subject_id = create_person(site, "Ann", {"cards": ["777001"]})
    denial = Event(Kind.DENIED, time.time(), method=Method.CARD, reason=Reason.UNKNOWN_CARD, detail="777001")
    store_events(site, add_offline_door(site, "Front"), [denial])
    viewer = create_api_client(app, site, "viewer")
    for path in (PEOPLE, "/api/v1/events"):
        assert "777001" in client.get(path).text
        assert "777001" not in viewer.get(path).text
    browser = create_session_client(app, site, "viewer")
    for path in ("/", "/people", f"/people/{subject_id}", "/events", "/people/guests"):
        response = browser.get(path)
        assert response.status_code == 200
        assert "777001" not in response.text


def test_lockdown_of_unreachable_door_is_reported_unconfirmed(client, site):
    door_id = add_offline_door(site, "Front")
    assert client.put("/api/v1/lockdown", json={}).status_code == 422
    assert client.put("/api/v1/lockdown", json={"active": True}).json["confirmed"] is False
    door = client.get(f"/api/v1/doors/{door_id}").json
    assert (door["name"], door["lockdown"], door["lockdown_confirmed"]) == ("Front", True, False)


def test_openapi_document_covers_every_route_and_resolves_references(app, client):
    document = client.get("/api/v1/openapi.json").json
    operation_ids = {
        operation["operationId"] for path in document["paths"].values() for operation in path.values()
    }
    endpoints = {name.removeprefix("api.") for name in app.view_functions if name.startswith("api.")}
    assert operation_ids == endpoints - {"get_openapi_document"}
    references = {part.split('"')[0] for part in json.dumps(document).split('"#/components/schemas/')[1:]}
    assert {"NewPerson", "Person", "Door", "Event"} <= references <= set(document["components"]["schemas"])
    assert document["components"]["securitySchemes"]["token"]["scheme"] == "bearer"

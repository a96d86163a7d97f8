"""The requests to the console and the API that are measured, in the order in which they are sent.

A case is a method, a path and an optional body: JSON for the API, and else form fields. `@PATH` is a file.
"""

import re
from pathlib import Path

from edgeface.management.web.app import create_server_app

PAGE_CASES = """
GET /login
GET /
GET /static/layout.css
GET /people
GET /people?page=999999
GET /people?search={first_name}
GET /people/names?search=k
GET /people/new
GET /people/{person[E7]}
GET /people/{person[E7]}/photos/first
GET /people/{person[E7]}/photos/{photo[E7]}
GET /people/{person[E7]}/export
GET /people/guests
GET /people/import
GET /doors
GET /doors/d0
GET /doors/d1?page=999999
GET /doors/d0/frame
GET /rules
GET /rules/groups/{group[Group 0]}
GET /events
GET /events?before={middle_event}
GET /events?kind=denied&method=face
GET /events?door=d1&kind=alarm
GET /events?person=E7&since=30d
GET /events?person={first_name}
GET /events?person={first_name}&kind=alarm
GET /events?person={first_name}&door=d1&until=40d
GET /events/{alarm[0]}/snapshot
GET /events/export
GET /events/attendance
GET /alarms
GET /tuning/cost?threshold=0.7
GET /tuning
GET /settings
GET /accounts
GET /account
GET /tokens
GET /alerts
GET /changes
GET /changes?person={person[E7]}
GET /api/v1/openapi.json
GET /api/v1/doors
GET /api/v1/doors/d1
GET /api/v1/events
GET /api/v1/events?limit=1000
GET /api/v1/events?subject_id={person[E7]}&before={middle_event}
GET /api/v1/alarms
GET /api/v1/changes
GET /api/v1/groups
GET /api/v1/groups/{group[Group 0]}
GET /api/v1/schedules
GET /api/v1/people
GET /api/v1/people?limit=1000
GET /api/v1/people?offset={last_offset}
GET /api/v1/people?search={first_name}
GET /api/v1/people/{person[E7]}
GET /api/v1/people/{person[E7]}/photos
GET /api/v1/people/{person[E7]}/photos/{photo[E7]}
""".strip().splitlines()

FORM_CASES = """
POST /settings/backup passphrase={password}&repeated_passphrase={password}
POST /tuning/apply threshold=0.7&confirmed=1
POST /tuning/undo
POST /events/{event[unknown_face]}/label mark=someone-else
POST /events/{event[unknown_face]}/label/remove
POST /alarms/{alarm[0]}/acknowledge
POST /api/v1/alarms/{alarm[0]}/acknowledge
POST /alarms/acknowledge up_to_id={middle_event}
POST /doors/d0/unlock
POST /api/v1/doors/d0/unlock
POST /accounts name=Pat&role=viewer&password={password}
POST /accounts/{account[Pat]}/role role=operator
POST /accounts/{account[Pat]}/password password={password}
POST /accounts/{account[Pat]}/totp/disable
POST /accounts/{account[Pat]}/enable
POST /accounts/{account[Pat]}/remove
POST /account/password current_password={password}&password={password}&confirmation={password}
POST /account/totp current_password={password}&secret={totp_secret}&code={totp_code}
POST /account/totp/disable current_password={password}
POST /tokens name=Script&role=viewer
POST /tokens/{token[Script]}/enable
POST /tokens/{token[Script]}/revoke
POST /alerts url={webhook}&kinds=tamper
POST /alerts/1/test
POST /alerts/1/remove
POST /people/{person[E8]}/remove
GET /doors?after=removal
POST /people/new name=Newcomer&access=groups&groups={group[Group 1]}
POST /people/{person[Newcomer]}/photos photos=@{inputs}/faces/1/0.jpg
POST /people/{person[Newcomer]}/photos/webcam frames=@{inputs}/faces/1/1.jpg
POST /people/{person[Newcomer]}/photos/door door=d0
POST /people/{person[E9]} name=Renamed
POST /people/{person[E9]}/suspension suspended=yes
POST /people/{person[E9]}/consent consent_note=form
POST /people/{person[E9]}/consent/withdraw
POST /people/{person[E9]}/cards card=2:1
POST /people/{person[E9]}/cards/remove number=2:1
POST /people/{person[E9]}/pin pin=48151623&repeated_pin=48151623
POST /people/{person[E9]}/pin/remove
POST /people/{person[E10]}/photos/{photo[E10]}/remove
POST /people/guests name=Visitor&valid_until=4h&access=groups&groups={group[Group 1]}
POST /people/guests/{person[Visitor]}/remove
POST /rules/schedules name=Nights&hours=22:00-06:00
POST /rules/schedules/{schedule[Nights]} hours=23:00-06:00
POST /rules/schedules/{schedule[Nights]}/remove
POST /rules/holidays day=2041-01-01
POST /rules/holidays/remove day=2041-01-01
POST /rules/groups name=Cleaners
POST /rules/groups/{group[Cleaners]}/allow door=d1&schedule=any
POST /rules/groups/{group[Cleaners]}/disallow door=d1&schedule=any
POST /rules/groups/{group[Cleaners]}/members person=E11
POST /rules/groups/{group[Cleaners]}/members/{person[E11]}/remove
POST /rules/groups/{group[Cleaners]} name=Janitors
POST /rules/groups/{group[Group 2]}/remove
POST /settings time_zone=Asia/Tokyo
POST /api/v1/people {{"name": "Applicant", "group_ids": ["{group[Group 1]}"]}}
POST /api/v1/people/{person[Applicant]}/photos photo=@{inputs}/faces/2/0.jpg
PATCH /api/v1/people/{person[E12]} {{"suspended": true}}
POST /api/v1/people/{person[E12]}/cards {{"number": "2:2"}}
DELETE /api/v1/people/{person[E12]}/cards/2:2
PUT /api/v1/people/{person[E12]}/pin {{"pin": "27182845"}}
DELETE /api/v1/people/{person[E12]}/pin
DELETE /api/v1/people/{person[E12]}/photos/{photo[E12]}
DELETE /api/v1/people/{person[E13]}/consent
DELETE /api/v1/people/{person[E14]}
POST /api/v1/guests {{"name": "Caller", "valid_from": {now}, "valid_until": {tomorrow}, "all_doors": true}}
POST /api/v1/groups {{"name": "Guards"}}
PUT /api/v1/groups/{group[Guards]}/permits/d1/always
DELETE /api/v1/groups/{group[Guards]}/permits/d1/always
PUT /api/v1/groups/{group[Guards]}/members/{person[E15]}
DELETE /api/v1/groups/{group[Guards]}/members/{person[E15]}
PATCH /api/v1/groups/{group[Guards]} {{"name": "Wardens"}}
DELETE /api/v1/groups/{group[Wardens]}
POST /doors/d1 mode=card
POST /doors/lockdown enabled=yes
PUT /api/v1/doors/d0/lockdown {{"active": false}}
PUT /api/v1/lockdown {{"active": false}}
POST /doors/sync
POST /doors/d0/overwrite
POST /doors/sync/usb usb_directory={work}/usb
POST /doors/d0/remove
POST /doors name=Door 0&address={address}&code={code}
POST /people/import files=@{inputs}/faces/3/0.jpg
POST /people/import/{import_id}/cancel
POST /people/import files=@{inputs}/members.xlsx
POST /people/import/{import_id}/options default_group=
GET /people/import/{import_id}
POST /people/import/{import_id}/apply fingerprint={fingerprint}&confirmed=1
POST /settings/template template=lbp&detector=haar&models={models}
POST /logout
POST /login name=Admin&password={password}
""".strip().splitlines()

EXCLUDED_ENDPOINTS = {"doors.find_doors": "It sends multicast on every interface. See `door discover`."}


def split_case(case: str) -> tuple[str, str, str]:
    """Return the method, the path and the body. A placeholder in the path may contain spaces."""
    match = re.fullmatch(r"(\w+) ((?:\{[^{}]+\}|\S)+) ?(.*)", case)
    assert match
    return match[1], match[2], match[3]


def list_unmeasured_routes() -> list[str]:
    """Return the endpoints of the Flask application that no case requests."""
    app = create_server_app(Path(), b"unused")
    adapter, measured_endpoints = app.url_map.bind(""), set(EXCLUDED_ENDPOINTS)
    for method, path, _ in map(split_case, (*PAGE_CASES, *FORM_CASES)):
        measured_endpoints.add(adapter.match(re.sub(r"\{[^{}]+\}", "1", path).partition("?")[0], method)[0])
    return sorted(app.view_functions.keys() - measured_endpoints)

import json

import pytest

from rhythms.sources.claims import read_claims
from rhythms.sources.emitter import Emitter
from tests.sources.samples import bundle, day

EMITTER = Emitter("evidence", signal="claim.expired")
DAY = 86_400


def on(number):
    return day(number).isoformat()


def read(claim, *events):
    events = [{"claimId": "a", "status": "verified"} | event for event in events]
    return read_claims(bundle() | {"claims": [{"id": "a"} | claim], "events": events}, EMITTER)


TTL = {"ttlSeconds": DAY, "createdAt": on(1), "updatedAt": on(2)}


@pytest.mark.parametrize(
    ("claim", "events", "expected"),
    [
        (TTL | {"expiresAt": on(9)}, [{"verifiedAt": on(5)}], 9),
        (TTL, [{"verifiedAt": on(5), "createdAt": on(6)}, {"verifiedAt": on(4)}], 6),
        (TTL, [{"verifiedAt": on(4)}, {"createdAt": on(7)}], 8),
        (TTL, [{"verifiedAt": on(0)}], 1),
        (TTL, [{"createdAt": on(7), "status": "revoked"}, {"createdAt": on(7), "claimId": "b"}], 3),
        (TTL | {"updatedAt": None, "expiresAt": None}, [], 2),
        (TTL | {"ttlSeconds": 0}, [], 2),
        ({"expiresAt": "2027-01-05t13:00:00.000000000+01:00"}, [], 1),
    ],
)
def test_when_a_claim_expires(claim, events, expected):
    assert [each.at for each in read(claim, *events).deadlines] == [day(expected)]


def test_a_claim_with_neither_field_arms_nothing():
    claims = read({"createdAt": "whenever"})
    assert (claims.deadlines, claims.invalid) == ([], {})


@pytest.mark.parametrize(
    ("claim", "events", "fault"),
    [
        ({"expiresAt": "2027-03-01T09:00"}, [], "has no offset"),
        ({"expiresAt": 1800000000}, [], "expiresAt: must be text"),
        ({"ttlSeconds": 60}, [], "nothing to count from"),
        *(
            (TTL | {"ttlSeconds": n}, [], "must be a number")
            for n in (-1, True, "60", float("nan"))
        ),
        *((TTL | {"ttlSeconds": n}, [], "year 9999") for n in (10**12, 10**400, float("inf"))),
        (TTL, [{"verifiedAt": "today"}], "its verified event's verifiedAt"),
    ],
)
def test_an_invalid_claim_is_named_and_kept(claim, events, fault):
    claims = read(claim, *events)
    assert fault in claims.invalid["a"]
    assert (claims.deadlines, claims.keep) == ([], [read(TTL).deadlines[0].key])


def test_a_claim_with_no_id_is_named_by_its_position():
    claims = read_claims({"source": "ci", "claims": [*bundle(a=1)["claims"], {}, 7]}, EMITTER)
    assert (len(claims.deadlines), list(claims.invalid)) == (1, ["claims[1]", "claims[2]"])


@pytest.mark.parametrize(
    ("keys", "run_id"),
    [
        ({"source": "flow-run:release:r7", "runId": "own"}, "own"),
        ({"source": "flow-run:release:2027-01-04T12:00"}, "2027-01-04T12:00"),
        ({"source": "flow-run:release"}, "flow-run:release"),
        ({"source": "ci:main:7", "schemaVersion": 99, "novel": {}}, "ci:main:7"),
    ],
)
def test_the_run_id(keys, run_id):
    assert read_claims(bundle() | keys, EMITTER).run_id == run_id


def test_a_key_is_the_same_in_every_release():
    assert read(TTL).deadlines[0].key == "evidence:ci:a~73c215082ab616aa"


def test_every_public_bundle_reads_without_a_fault(public_data):
    files = [*public_data.glob("hachure/conformance/*"), *public_data.glob("hachure/examples/*")]
    contents = [json.loads(file.read_text()) for file in files]
    faults = [read_claims(each.get("input", each), EMITTER).invalid for each in contents]
    assert faults == [{}] * 11

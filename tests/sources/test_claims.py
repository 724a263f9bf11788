import json
from datetime import datetime

import pytest

from rhythms import Warn
from rhythms.sources.claims import read_claims
from rhythms.sources.deadline_options import DeadlineOptions
from tests.sources.samples import bundle, day

OPTIONS = DeadlineOptions("evidence", signal="claim.expired")
DAY = 86_400


def on(number):
    return day(number).isoformat()


def read(claim, *events, options=OPTIONS, **rest):
    events = [{"claimId": "a", "status": "verified"} | event for event in events]
    claims = [{"id": "a"} | claim]
    return read_claims(bundle() | {"claims": claims, "events": events} | rest, options)


TTL = {"ttlSeconds": DAY, "createdAt": on(1), "updatedAt": on(2)}


@pytest.mark.parametrize(
    ("claim", "events", "expected"),
    [
        (TTL | {"expiresAt": on(9)}, [{"verifiedAt": on(5)}], 9),
        (TTL, [{"verifiedAt": on(5), "createdAt": on(6)}, {"verifiedAt": on(4)}], 6),
        (TTL, [{"verifiedAt": on(4)}, {"createdAt": on(7)}], 8),
        (TTL, [{"verifiedAt": on(3), "createdAt": on(8)}, {"createdAt": on(7)}], 4),
        (TTL, [{"verifiedAt": on(0)}], 1),
        (TTL, [{"createdAt": on(7), "status": "revoked"}, {"createdAt": on(7), "claimId": "b"}], 3),
        (TTL | {"updatedAt": None, "expiresAt": None}, [], 2),
        (TTL | {"ttlSeconds": 0}, [], 2),
        ({"expiresAt": "2027-01-05t13:00:00.000000000+01:00"}, [], 1),
    ],
)
def test_when_a_claim_expires(claim, events, expected):
    assert [each.at for each in read(claim, *events).deadlines] == [day(expected)]


def policy(name, claim_type, days):
    rule = {"kind": "duration", "durationDays": days}
    return {"id": name, "claimType": claim_type, "validityRule": rule}


POLICIES = [
    policy("short", "audit", 10),
    policy("long", "audit", 20.5),
    policy("broken", "survey", "ten"),
    {"id": "manual", "claimType": "opinion", "validityRule": {"kind": "manual"}},
]
AUDIT = {"claimType": "audit"}
VERIFIED = {"createdAt": on(2), "verifiedAt": on(1)}


@pytest.mark.parametrize(
    ("claim", "events", "expected"),
    [
        (AUDIT, [VERIFIED], [11]),
        (AUDIT | {"verificationPolicyId": "long"}, [VERIFIED], [21.5]),
        (AUDIT | {"verificationPolicyId": "absent"}, [VERIFIED], [11]),
        (AUDIT | {"verificationPolicyId": "manual"}, [VERIFIED], []),
        (AUDIT | {"ttlSeconds": 30 * DAY}, [VERIFIED], [31]),
        (AUDIT | {"expiresAt": on(40)}, [VERIFIED], [40]),
        ({"claimType": "rumour"}, [VERIFIED], []),
        (AUDIT, [], []),
        (AUDIT, [VERIFIED, {"createdAt": on(3), "status": "revoked"}], []),
        (AUDIT, [VERIFIED, {"createdAt": on(3), "type": "invalidation"}], []),
        (AUDIT, [VERIFIED, {"createdAt": on(1), "status": "revoked"}], [11]),
    ],
)
def test_a_policy_ends_a_claim_that_stands_verified(claim, events, expected):
    claims = read(claim, *events, policies=POLICIES)
    assert [each.at for each in claims.deadlines] == [day(each) for each in expected]
    assert claims.invalid == {}


@pytest.mark.parametrize(
    ("authority", "expires"),
    [
        ({}, False),
        ({"validFrom": on(2), "validUntil": on(2), "revokedAt": on(3)}, False),
        ({"actorRef": "intern"}, True),
        ({"authorityRef": "treasury"}, True),
        ({"validFrom": on(3)}, True),
        ({"validUntil": on(1)}, True),
        ({"revokedAt": on(2)}, True),
    ],
)
def test_an_authoritys_ruling_outlasts_the_policy(authority, expires):
    ruling = VERIFIED | {"resolvesDispute": True, "actor": "chair", "authorityRef": "board"}
    trace = [{"actorRef": "chair", "authorityRef": "board"} | authority]
    assert bool(read(AUDIT, ruling, policies=POLICIES, authorityTrace=trace).deadlines) is expires


def test_a_policy_that_cannot_be_read_is_named():
    claims = read({"claimType": "survey"}, VERIFIED, policies=POLICIES)
    assert "its policy's durationDays must be a number" in claims.invalid["a"]


def test_a_claim_has_no_warning_that_each_verification_would_set_off():
    options = DeadlineOptions(
        "evidence", signal="claim.expired", warn=Warn(["7d", "1h"], "claim.expiring")
    )
    [deadline] = read(TTL, VERIFIED, options=options).deadlines
    assert deadline.warn.leads == Warn(["1h"], "claim.expiring").leads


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
    claims = read_claims({"source": "ci", "claims": [*bundle(a=1)["claims"], {}, 7]}, OPTIONS)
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
    assert read_claims(bundle() | keys, OPTIONS).run_id == run_id


def test_a_key_is_the_same_in_every_release():
    assert read(TTL).deadlines[0].key == "evidence:ci:a~73c215082ab616aa"


def test_every_public_bundle_reads_without_a_fault(public_data):
    files = [*public_data.glob("hachure/conformance/*"), *public_data.glob("hachure/examples/*")]
    contents = [json.loads(file.read_text()) for file in files]
    faults = [read_claims(each.get("input", each), OPTIONS).invalid for each in contents]
    assert faults == [{}] * 11


def test_the_conformance_vectors_expire_when_the_specification_has_them_go_stale(public_data):
    expiries = {}
    for file in public_data.glob("hachure/conformance/*"):
        vector = json.loads(file.read_text())
        now, statuses = datetime.fromisoformat(vector["now"]), vector["expect"]["statusByClaimId"]
        armed = {
            d.payload["claim_id"]: d.at for d in read_claims(vector["input"], OPTIONS).deadlines
        }
        stale = {name for name, status in statuses.items() if status == "stale"}
        # An event made that one stale, and not the time.
        stale.discard("claim.access.grant")
        assert {name for name, at in armed.items() if at < now} == stale, file.name
        expiries[file.stem] = [f"{at:%F %R}" for at in armed.values()]
    assert expiries == {
        "sf-authority-resolved": [],
        "sf-disputed-blocking": ["2026-07-01 00:00"],
        "sf-expired-window": ["2026-06-01 00:00", "2026-06-09 01:00"],
        "sf-no-freshness-fields": [],
        "sf-reference-bundle-snapshot": ["2026-04-15 00:10"],
        "sf-revoked-event": [],
        "sf-runtime-observation-required": ["2026-07-01 00:05"] * 2,
        "sf-stale-duration": ["2026-04-15 00:10"],
        "sf-verified-commit": [],
    }

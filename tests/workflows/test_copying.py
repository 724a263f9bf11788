import threading
from collections import defaultdict, deque
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

import pytest
from pydantic import BaseModel, SecretStr

from rhythms.workflows.copying import copy_data


@dataclass(frozen=True, slots=True)
class Basket:
    items: list
    day: date = date(2030, 1, 1)


class Order(BaseModel):
    items: list
    card: SecretStr = SecretStr("4242")


class Pair(NamedTuple):
    items: list


@dataclass
class Client:
    sent: list = field(default_factory=list)
    lock: object = field(default_factory=threading.Lock)


@dataclass(eq=False)
class Recorder:
    sent: list = field(default_factory=list)


@pytest.mark.parametrize("kind", [Basket, Order, Pair])
def test_a_record_is_copied_with_what_it_holds(kind):
    record = kind(items=[1])
    (copy,) = copy_data((record,))
    assert copy == record
    copy.items.append(2)
    assert record.items == [1]


@pytest.mark.parametrize("value", [{1}, deque([1]), bytearray(b"a"), defaultdict(list, a=[1])])
def test_a_collection_is_copied(value):
    (copy,) = copy_data((value,))
    assert (copy, type(copy)) == (value, type(value))
    assert copy is not value


@pytest.mark.parametrize("client", [threading.Lock(), Client(), Recorder(), Client, print])
def test_a_client_is_passed_as_it_is_wherever_it_is(client):
    alone, nested = copy_data((client, {"clients": [client]}))
    assert alone is client
    assert nested["clients"][0] is client


def test_data_that_is_given_twice_or_holds_itself_keeps_that_shape():
    items = []
    items.append(items)
    first, second = copy_data((items, items))
    assert first is second is first[0] is not items


def test_plain_values_are_not_copied():
    arguments = (1, "a", None)
    assert copy_data(arguments) is arguments

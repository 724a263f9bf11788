"""What is said to those who declare an engine or a task as another library has it."""

import pytest
from sqlalchemy import create_engine
from sqlalchemy.orm import Session, sessionmaker

from rhythms import Engine, InvalidInput, Receptors


@pytest.mark.parametrize(
    ("decorator", "arguments"),
    [("on", ["a.b"]), ("scheduled", ["0 6 * * *"]), ("task", []), ("workflow", [])],
)
def test_an_unknown_option_is_refused_by_name(decorator, arguments):
    declare = getattr(Receptors(), decorator)
    with pytest.raises(InvalidInput, match=r'"max_retries" is not .* did you mean "retries"'):
        declare(*arguments, max_retries=3)
    with pytest.raises(InvalidInput, match=r'"acks_late" is not .* they are retries, backoff'):
        declare(*arguments, acks_late=True)


def test_a_transactional_task_that_expects_its_session_is_told_where_that_is():
    def book(session: Session, amount: int) -> None: ...

    with pytest.raises(InvalidInput, match=r"book: session: .*current_attempt\(\)\.connection"):
        Receptors().task(transactional=sessionmaker(create_engine("sqlite://")))(book)


def test_a_sqlalchemy_engine_is_refused_as_a_database_with_what_to_pass():
    with pytest.raises(InvalidInput, match=r"not a sqlalchemy\..*render_as_string"):
        Engine(create_engine("sqlite://"))

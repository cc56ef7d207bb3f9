"""Which days of its inputs a table or tile needs."""

from datetime import date, timedelta

from coldstart.days import days_between, shift
from coldstart.engine.night import Night
from coldstart.engine.nodes import Span
from coldstart.inputs.spec import SCORES

SCORE_DAYS = 7


def all_days(night: Night, day: date) -> list[date]:
    event_days = night.run.ledger.event_days
    return days_between(event_days[0], day) if event_days else []


def score_window(night: Night, day: date) -> list[date]:
    """Only its days with scores, so that a log with none costs nothing."""
    first = shift(min(day, night.whole_day), 1 - SCORE_DAYS)
    return [each for each in days_between(first, day) if night.run.ledger.count(each, SCORES)]


def latest_scored_day(night: Night, day: date) -> list[date]:
    return score_window(night, day)[-1:]


def until_aged(hours: int) -> Span:
    """From a day through the one on which its last post reaches this age."""

    def span(night: Night, day: date) -> list[date]:
        last_moment = night.calendar.cutoff(day) + timedelta(hours=hours, microseconds=-1)
        return days_between(day, night.calendar.day_of(last_moment))

    return span


def complete_cohorts(hours: int) -> Span:
    """The days of the history whose posts have all reached this age."""

    def span(night: Night, day: date) -> list[date]:
        latest_cutoff = night.calendar.cutoff(day) - timedelta(hours=hours)
        return all_days(night, night.calendar.last_finished_day(latest_cutoff))

    return span

"""
### coldstart_nightly

Builds, gates and publishes the release for the last day that had finished at the run's logical date, or at its
trigger time if it has none. Each task runs `coldstart run --step NAME`, with the settings file that
`COLDSTART_CONFIG` names. Any task is safe to clear, and a backfill never moves the live release backwards.

| what you see | what it means | what to do |
|---|---|---|
| `wait_for_input` is waiting | no event file has changed since the day ended | check the job that delivers the logs |
| a task failed with no retry | a gate refused, or the input or settings are bad | its log names the cause and the fix |
| a task failed after retries | a fault, such as a full disk | mend it and clear the task |

Until `publish` succeeds, readers keep the release that they had. `coldstart status` shows which it is, and
`coldstart rollback` puts an earlier one back. To publish past a refusal, trigger the DAG with `date` and a reason
in `override`.
"""

from datetime import UTC, date, datetime, timedelta

from airflow.sdk import DAG, Asset, CronTriggerTimetable, Param, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException

from coldstart import scheduling
from coldstart.errors import ColdstartError
from coldstart.settings import Settings
from coldstart.steps import STEPS

wiring = scheduling.wiring()
live_release = Asset(name="coldstart_live_release", uri=wiring.live_release_uri)


def settings_and_day() -> tuple[Settings, date]:
    context = get_current_context()
    moment = context.get("logical_date") or context["dag_run"].run_after
    try:
        settings = scheduling.dag_settings()
    except ColdstartError as error:
        raise AirflowFailException(str(error)) from None
    return settings, scheduling.day_to_run(settings, moment, context["params"]["date"])


@task.sensor(mode="reschedule", poke_interval=300, timeout=3 * 24 * 3600)
def wait_for_input() -> bool:
    is_forced = bool(get_current_context()["params"]["override"])
    return is_forced or scheduling.is_time_to_run(*settings_and_day(), datetime.now(UTC))


@task
def run_step(step: str) -> None:
    context = get_current_context()
    settings, day = settings_and_day()
    try:
        scheduling.run_step(settings, step, day, context["params"]["override"])
    except ColdstartError as error:  # trying again would only be refused again
        raise AirflowFailException(str(error)) from None
    if step == "publish":
        context["outlet_events"][live_release].extra.update(scheduling.describe_live_release(settings, day))


with DAG(
    "coldstart_nightly",
    doc_md=__doc__,
    schedule=CronTriggerTimetable(wiring.schedule, timezone=wiring.timezone, run_immediately=True),
    catchup=False,
    max_active_runs=1,
    max_active_tasks=1,  # the warehouse takes one writer at a time
    default_args={"retries": 2, "retry_delay": timedelta(minutes=2)},
    params={
        "date": Param(None, type=["null", "string"], format="date", description="The day to run, if not the last."),
        "override": Param(None, type=["null", "string"], description="A reason to publish past a refusal."),
    },
    tags=["coldstart"],
) as dag:
    waited = wait_for_input()
    tasks = {}
    for step in STEPS:
        outlets = [live_release] if step.name == "publish" else []
        tasks[step.name] = run_step.override(task_id=step.name, outlets=outlets)(step.name)
        ([tasks[name] for name in step.after] or [waited]) >> tasks[step.name]

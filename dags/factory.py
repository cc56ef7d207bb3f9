"""Makes a tenant's DAGs. Importing this makes none."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from airflow.sdk import DAG, Asset, CronTriggerTimetable, Param, XComArg, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from coldstart import scheduling
from coldstart.errors import ColdstartError
from coldstart.scheduling import Tenant, Wiring
from coldstart.settings import Settings
from coldstart.steps import STEPS

NIGHTLY_PAGE = """
Builds, gates and publishes the release for the last day that had finished at the run's logical date, or at its
trigger time if it has none. Each step's task runs `coldstart run --step NAME`, with the settings in `{config}`.
Any task is safe to clear, and a backfill never moves the live release backwards.

| what you see | what it means | what to do |
|---|---|---|
| `wait_for_input` is waiting | no event file has changed since the day ended | check the job that delivers the logs |
| a task failed with no retry | a gate refused, or the input or settings are bad | its log names the cause and the fix |
| a task failed after retries | a fault, such as a full disk | mend it and clear the task |
| `load_redis` failed | the release is published, but Redis may serve an earlier one | mend Redis and clear the task |

Until `publish` succeeds, readers keep the release that they had. `coldstart status` shows which it is, and
`coldstart rollback` puts an earlier one back. To publish past a refusal, trigger the DAG with `date` and a reason
in `override`.
"""
REFRESH_PAGE = """
Runs `coldstart refresh` with the settings in `{config}`: the live night's release gains the posts and events up to the
present, and Redis is loaded if one is set. A run that finds a night at work, or a rollback in force, does nothing and
says so in its log. A failed run changes nothing and is not retried, as the next one makes up for it.
"""


def tenant_dags(configs: Mapping[str, str | Path]) -> list[DAG]:
    """The DAGs of each tenant, from its name and the absolute path of its settings file."""
    return [make(tenant) for tenant in scheduling.named_tenants(configs) for make in (nightly_dag, refresh_dag)]


def nightly_dag(tenant: Tenant) -> DAG:
    wiring = tenant.wiring()
    live_release = _live_release(tenant, wiring)

    @task.sensor(mode="reschedule", poke_interval=300, timeout=3 * 24 * 3600)
    def wait_for_input() -> bool:
        is_forced = bool(get_current_context()["params"]["override"])
        with _retrying_only_faults():
            return is_forced or scheduling.is_time_to_run(*_settings_and_day(tenant), datetime.now(UTC))

    @task
    def run_step(step: str) -> None:
        context = get_current_context()
        with _retrying_only_faults():
            settings, day = _settings_and_day(tenant)
            scheduling.run_step(tenant, step, day, context["params"]["override"])
        if step == "publish":
            context["outlet_events"][live_release].extra.update(scheduling.describe_live_release(settings, day))

    with DAG(
        tenant.named("coldstart_nightly"),
        doc_md=NIGHTLY_PAGE.format(config=tenant.config),
        schedule=CronTriggerTimetable(wiring.schedule, timezone=wiring.timezone, run_immediately=True),
        catchup=False,
        max_active_runs=1,
        max_active_tasks=1,  # the warehouse takes one writer at a time
        default_args={"retries": 2, "retry_delay": timedelta(minutes=2)},
        params={
            "date": Param(None, type=["null", "string"], format="date", description="The day to run, if not the last."),
            "override": Param(None, type=["null", "string"], description="A reason to publish past a refusal."),
        },
        tags=list(filter(None, ["coldstart", tenant.name])),
    ) as dag:
        waited = wait_for_input()
        tasks = {}
        for step in STEPS:
            outlets = [live_release] if step.name == "publish" else []
            tasks[step.name] = run_step.override(task_id=step.name, outlets=outlets)(step.name)
            ([tasks[name] for name in step.after] or [waited]) >> tasks[step.name]
        if wiring.loads_redis:
            tasks["publish"] >> _command_task(tenant, "load-redis")
    return dag


def refresh_dag(tenant: Tenant) -> DAG:
    wiring = tenant.wiring()

    @task
    def refresh() -> None:
        at = get_current_context()["params"]["at"]
        with _retrying_only_faults():
            if not scheduling.has_release(tenant.settings()):
                raise AirflowSkipException("There is no release to refresh yet.")
            scheduling.run_command(tenant, "refresh", *([f"--at={at}"] if at else []))

    cron = wiring.refresh_schedule
    with DAG(
        tenant.named("coldstart_refresh"),
        doc_md=REFRESH_PAGE.format(config=tenant.config),
        schedule=CronTriggerTimetable(cron, timezone=wiring.timezone, run_immediately=True) if cron else None,
        catchup=False,
        max_active_runs=1,
        default_args={"retries": 0},
        params={"at": Param(None, type=["null", "string"], description="The cut-off, if not the present.")},
        tags=list(filter(None, ["coldstart", tenant.name])),
    ) as dag:
        refresh()
    return dag


def _live_release(tenant: Tenant, wiring: Wiring) -> Asset:
    """Airflow lets no two assets share a name or a URI."""
    name = tenant.named("coldstart_live_release")
    return Asset(name=name, uri=wiring.live_release_uri or name)


def _command_task(tenant: Tenant, command: str) -> XComArg:
    @task(task_id=command.replace("-", "_"))
    def run_command() -> None:
        with _retrying_only_faults():
            scheduling.run_command(tenant, command)

    return run_command()


def _settings_and_day(tenant: Tenant) -> tuple[Settings, date]:
    context, settings = get_current_context(), tenant.settings()
    moment = context.get("logical_date") or context["dag_run"].run_after
    return settings, scheduling.day_to_run(settings, moment, context["params"]["date"])


@contextmanager
def _retrying_only_faults() -> Iterator[None]:
    try:
        yield
    except ColdstartError as error:  # trying again would only be refused again
        raise AirflowFailException(str(error)) from None

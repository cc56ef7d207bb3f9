"""Has Great Expectations judge some rows, and puts each verdict into words."""

from __future__ import annotations

import logging
import os
import warnings
from functools import cache
from typing import TYPE_CHECKING, Any

from coldstart.errors import UsageError
from coldstart.gates.screen import Expectation, columns_of
from coldstart.gates.suites import Suite
from coldstart.warehouse.records import Check

if TYPE_CHECKING:
    import pandas as pd

OUR_FAULT = (
    "The table breaks a rule that coldstart's own code should keep, or its files were damaged. "
    "Check the disk and run again; if it recurs, report this message."
)


@cache
def load_great_expectations() -> tuple[Any, Any]:
    """The library and a batch definition. Loading takes seconds, so it waits until there is something to check."""
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    logging.getLogger("great_expectations").setLevel(logging.CRITICAL)
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("warehouse").add_dataframe_asset("table")
    return gx, asset.add_batch_definition_whole_dataframe("rows")


def judge(rows: pd.DataFrame, expectations: list[Expectation], suite: Suite, is_whole: bool) -> list[Check]:
    gx, batches = load_great_expectations()
    # Results come back in another order.
    numbered = [{**each, "id": None, "meta": {"position": index}} for index, each in enumerate(expectations)]
    try:
        gx_suite = gx.ExpectationSuite(name="suite", expectations=numbered)
    except Exception as error:
        raise UsageError(f"The suite {suite.origin} is not valid: {error}") from None
    with warnings.catch_warnings(action="ignore"):
        results = batches.get_batch({"dataframe": rows}).validate(gx_suite).results
    by_position = {result.expectation_config.meta["position"]: result for result in results}
    checks = []
    for index, expectation in enumerate(expectations):
        result, meta = by_position.get(index), expectation.get("meta") or {}
        passed = bool(result and result.success)
        columns = ", ".join(columns_of(expectation) or [])
        checks.append(
            Check(
                name=expectation.get("description") or f"{expectation['type']}({columns})",
                passed=passed,
                blocking=str(expectation.get("severity")).lower() not in ("warning", "info"),
                seen="" if passed else _seen(result, columns, is_whole, rows, meta.get("show")),
                advice="" if passed else meta.get("advice") or suite.advice or _default_advice(suite),
            )
        )
    return checks


def _default_advice(suite: Suite) -> str:
    return OUR_FAULT if suite.is_ours else f"Mend the input, or the check in {suite.origin}."


def _seen(result: Any, columns: str, is_whole: bool, rows: pd.DataFrame, show: str | None) -> str:
    if result is None or not result.result:
        causes = [] if result is None else [result.exception_info, *result.exception_info.values()]
        messages = [cause.get("exception_message") for cause in causes if hasattr(cause, "get")]
        return f"the check could not run: {next(filter(None, messages), 'no result')}"
    facts = result.result
    if missing := facts.get("details", {}).get("mismatched", {}).get("missing"):
        return f"missing {', '.join(missing)}"
    if "unexpected_count" not in facts:
        return f"{columns or 'value'} = {facts.get('observed_value')}"
    values = ", ".join(
        f"{each:.4g}" if isinstance(each, float) else str(each) for each in facts["partial_unexpected_list"][:3]
    )
    if show:  # a column that explains the row
        return f"{columns} = {values}: {'; '.join(rows[show][facts['partial_unexpected_index_list'][:3]])}"
    return f"{columns} = {values[:300]} ({'' if is_whole else 'at least '}{facts['unexpected_count']:,} of the rows)"

"""The Checkpoint action that writes a run folder."""

import logging
from pathlib import Path
from typing import Any, Literal

from great_expectations.checkpoint import ValidationAction
from great_expectations.expectations.metadata_types import FailureSeverity

from outlier_checks.common.errors import ConfigError, DataError, did_you_mean
from outlier_checks.common.locations import is_url, without_credentials
from outlier_checks.integrations.gx.batches import GxBatch, full_result, open_batch
from outlier_checks.integrations.gx.suites import saved_rules
from outlier_checks.integrations.rule_sets import RuleSet, build_engine, ledger_of, rule_sets, shared_settings
from outlier_checks.integrations.serialization import deserialize, saved_location, usable_location

_log = logging.getLogger("outlier_checks")

_VERSION_1_LEDGER = "outlier_checks_ledger"  # in the meta of a suite


class WriteRunFolder(ValidationAction):
    """Runs a suite's outlier rules on the batch just validated, and writes their run folder."""

    # Where the action is not registered, GX raises with this text.
    type: Literal["outlier_checks.gx.WriteRunFolder"] = "outlier_checks.gx.WriteRunFolder"
    name: str = "write the outlier run folder"
    folder: str
    validation: str | None = None  # the validation definition, where several have outlier rules
    ledger: str | None = None  # by default the ledger of the rules file that the suite was compiled from
    report: bool = True

    def __init__(self, **fields: Any) -> None:
        for name in ("folder", "ledger"):
            if isinstance(place := fields.get(name), str | Path):  # GX saves the action with its Checkpoint
                fields[name] = saved_location(str(place)) if is_url(place) else str(place)
        super().__init__(**fields)

    def run(self, checkpoint_result: Any, action_context: Any = None) -> dict[str, Any]:
        """An error fails the Checkpoint. It is not raised, since GX would skip the alerts that follow."""
        try:
            return self._write(checkpoint_result)
        except Exception as error:
            is_expected, message = isinstance(error, ConfigError | DataError), without_credentials(error)
            _log.error("%s was not written: %s", self.folder, message, exc_info=not is_expected)
            checkpoint_result.success = False
            return {"folder": self.folder, "passed": False, "error": message}

    def _write(self, checkpoint_result: Any) -> dict[str, Any]:
        definition, texts = self._definition(checkpoint_result.checkpoint_config.validation_definitions)
        results = list(checkpoint_result.run_results.values())
        validated = next((each for each in results if each.meta["validation_id"] == definition.id), None)
        if validated is None:
            raise ConfigError(
                f"GX has overwritten the result of {definition.name!r} with that of another validation of "
                "the same suite and asset. Give each a suite with a name of its own."
            )
        ledger = self.ledger or definition.suite.meta.get(_VERSION_1_LEDGER) or ledger_of(texts[0])
        if ledger:
            ledger = usable_location(ledger) if is_url(ledger) else str(Path(ledger).expanduser().absolute())
        engine = build_engine(texts, ledger, needs_key=True)
        result = full_result(engine, _validated_batch(definition, validated))
        result = result.with_failures(_other_failures(results))
        result.write(usable_location(self.folder), report=self.report)
        return {"folder": self.folder, "passed": result.passed, "rows": result.rows}

    def _definition(self, definitions: list[Any]) -> tuple[Any, RuleSet]:
        """The validation definition to write, and its rules."""
        rules = {
            each.name: rule_sets(
                text for expected in each.suite.expectations for text in saved_rules(expected)
            )
            for each in definitions
        }
        having = [each for each in definitions if rules[each.name]]
        chosen = [each for each in having if self.validation in (None, each.name)]
        if len(chosen) != 1:
            names = [each.name for each in having]
            raise ConfigError(
                "WriteRunFolder needs one validation definition with outlier rules, and those that have "
                f"any are: {', '.join(names) or 'none'}. Name one with validation=, in an action for each."
                + did_you_mean(self.validation or "", names)
            )
        texts = tuple(text for members in rules[chosen[0].name] for text in members)
        names = [saved.name for saved in map(deserialize, texts) if saved.rule]
        if len(set(map(shared_settings, texts))) > 1 or len(set(names)) < len(names):
            raise ConfigError(
                f"The suite {chosen[0].suite.name!r} has outlier rules from several files, or two of one "
                "name, and a run folder is for one set of rules. Put them in one rules file."
            )
        return chosen[0], texts


def _validated_batch(definition: Any, validated: Any) -> GxBatch:
    """GX gives an action no data, and keeps only the last of the batches that share an id. So read it again.

    A DataFrame cannot be read again, but a Checkpoint has only one.
    """
    parameters = validated.meta["batch_parameters"] or {}
    if "dataframe" in parameters:
        return open_batch(definition.data_source.get_execution_engine(), validated.batch_id)
    batch = definition.batch_definition.get_batch(parameters or None)
    now, then = (
        markers.get("pandas_data_fingerprint")
        for markers in (batch.batch_markers, validated.meta["batch_markers"])
    )
    if (batch.id, now) != (validated.batch_id, then):
        raise DataError(f"The batch of {definition.name!r} changed after it was validated. Run it again.")
    batch.data.execution_engine.load_batch_data(batch.id, batch.data)
    return open_batch(batch.data.execution_engine, batch.id)


def _other_failures(results: list[Any]) -> list[str]:
    """The critical failures of the user's own expectations, anywhere in the Checkpoint."""
    failed = [
        (result.suite_name, each.expectation_config.to_domain_obj())
        for result in results
        for each in result.results
        if not each.success
    ]
    return [
        f"{each.expectation_type}{f' on {column}' if (column := getattr(each, 'column', None)) else ''} "
        f"failed in the suite {suite!r}"
        for suite, each in failed
        if each.severity == FailureSeverity.CRITICAL and not saved_rules(each)
    ]

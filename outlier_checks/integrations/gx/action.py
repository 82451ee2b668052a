"""The Checkpoint action that writes our run folder."""

from pathlib import Path
from typing import Any, Literal

from great_expectations.checkpoint import ValidationAction
from great_expectations.execution_engine import SqlAlchemyExecutionEngine

from outlier_checks.checks import Checks
from outlier_checks.common.errors import ConfigError, did_you_mean
from outlier_checks.integrations.gx.builtin import rule_in
from outlier_checks.integrations.gx.sql import SqlTable
from outlier_checks.integrations.gx.suites import LEDGER
from outlier_checks.integrations.gx.validation import batch_data
from outlier_checks.integrations.serialization import engine_of, families


class WriteRunFolder(ValidationAction):
    """Runs a suite's outlier rules on the batch just validated, for clean rows, quarantine and report."""

    # Where it is not registered, GX raises with this text.
    type: Literal["outlier_checks.gx.WriteRunFolder"] = "outlier_checks.gx.WriteRunFolder"
    name: str = "write the outlier run folder"
    folder: str
    validation: str | None = None  # the validation definition, where several have outlier rules
    ledger: str | None = None  # by default the ledger of the rules file that the suite was compiled from
    report: bool = True

    def __init__(self, **fields: Any) -> None:
        super().__init__(
            **{key: str(each) if isinstance(each, Path) else each for key, each in fields.items()}
        )

    def run(self, checkpoint_result: Any, action_context: Any = None) -> dict[str, Any]:
        definition, family = self._definition(checkpoint_result.checkpoint_config.validation_definitions)
        validated = next(
            each
            for each in checkpoint_result.run_results.values()
            if each.meta["validation_id"] == definition.id
        )
        engine = engine_of(*family)
        ledger = self.ledger or definition.suite.meta.get(LEDGER)
        checks = Checks(engine.config.model_copy(update={"ledger": ledger and Path(ledger).absolute()}))
        result = checks.run(_data(definition, validated.batch_id), engine.baseline)
        result.write(self.folder, report=self.report)
        return {"folder": self.folder, "passed": result.passed, "rows": result.rows}

    def _definition(self, definitions: list[Any]) -> tuple[Any, tuple[str, ...]]:
        rules = {
            each.name: families(filter(None, map(rule_in, each.suite.expectations))) for each in definitions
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
        [family, *others] = rules[chosen[0].name]
        if others:
            raise ConfigError(
                f"The suite {chosen[0].suite.name!r} has outlier rules from several files, or two of one "
                "name, and a run folder is for one set of rules. Put them in one rules file."
            )
        return chosen[0], family


def _data(definition: Any, batch_id: str) -> Any:
    """GX gives an action no data, but its execution engine still holds the batch."""
    execution_engine = definition.data_source.get_execution_engine()
    if isinstance(execution_engine, SqlAlchemyExecutionEngine):
        return SqlTable(execution_engine, batch_id).frame()
    return batch_data(execution_engine, batch_id).dataframe

"""What our expectations share within one validation, so that each rule set runs once."""

from typing import Any, Self

from great_expectations.core.result_format import ResultFormat

from outlier_checks.integrations.gx.batches import open_batch
from outlier_checks.integrations.gx.flagged_rows import BatchRun, FlaggedRows
from outlier_checks.integrations.rule_sets import RuleSet, RuleSetRuns, engine_of
from outlier_checks.integrations.serialization import deserialize


class Validation:
    """GX asks every expectation what it needs before it validates any. Ours sign up here at that point.

    It lives in GX's `runtime_configuration`, which is made anew for each validation.
    """

    def __init__(self) -> None:
        self.result_formats: dict[str, dict[str, Any]] = {}  # by the text of each rule expectation
        self.whole_batch: dict[str, None] = {}  # the texts of the expectations on the whole batch
        self._runs: RuleSetRuns[BatchRun] | None = None

    @classmethod
    def of(cls, runtime_configuration: dict[str, Any] | None) -> Self:
        shared = {} if runtime_configuration is None else runtime_configuration
        return shared.setdefault("outlier_checks", cls())

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # GX gives each expectation a deep copy of the configuration

    def runs(self, execution_engine: Any, batch_id: str | None) -> RuleSetRuns[BatchRun]:
        if self._runs is None:
            batch, formats = open_batch(execution_engine, batch_id), self.result_formats

            def run(texts: RuleSet) -> BatchRun:
                engine, wanted = engine_of(*texts), {}
                for text in filter(formats.__contains__, texts):
                    saved, form = deserialize(text), formats[text]
                    key = form.get("unexpected_index_column_names")
                    is_complete = form["result_format"] == ResultFormat.COMPLETE
                    wanted[saved.name] = FlaggedRows(
                        key=batch.default_key(saved.settings.get("key", [])) if key is None else key,
                        judged=engine.config.inputs_of(engine.config.rules[saved.name].columns),
                        most_listed=None if is_complete else form["partial_unexpected_count"],
                    )
                return batch.check(engine, wanted)

            self._runs = RuleSetRuns([*self.whole_batch, *formats], run)
        return self._runs

"""Our expectations. They declare no metrics: `Validation` runs the rules on the batch."""

import logging
from typing import Any, ClassVar, Self

from great_expectations import expectations as gxe
from great_expectations.core.result_format import ResultFormat
from great_expectations.expectations.expectation import BatchExpectation, Expectation
from great_expectations.render import LegacyDiagnosticRendererType, LegacyRendererType
from great_expectations.render.renderer.renderer import renderer
from great_expectations.render.renderer_configuration import RendererValueType

from outlier_checks.common.errors import ConfigError
from outlier_checks.engine.gate import Verdict
from outlier_checks.integrations.gx import internals, rendering
from outlier_checks.integrations.gx.batches import open_batch
from outlier_checks.integrations.gx.unexpected_rows import BatchRun, UnexpectedRows, rule_result
from outlier_checks.integrations.rule_sets import RuleSet, RuleSetRuns, engine_of, is_batch_checks
from outlier_checks.integrations.serialization import deserialize

_log = logging.getLogger("outlier_checks")

GUARDED = "outlier_checks_guards"
_NEEDED_IMPORT = "import outlier_checks.gx before loading this suite"
_INCIDENT_LABELS = ("check", "column", "action")
_INCIDENT_VALUES = ("segment", "value", "lower", "upper", "reason")


class Validation:
    """The state that our expectations share in one validation, so that each rule set runs only once.

    GX asks every expectation for its dependencies before it validates any, and ours register here then.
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
                    wanted[saved.name] = UnexpectedRows(
                        key=batch.default_key(saved.settings.get("key", [])) if key is None else key,
                        judged=engine.config.inputs_of(engine.config.rules[saved.name].columns),
                        most_listed=None if is_complete else form["partial_unexpected_count"],
                    )
                return batch.check(engine, wanted)

            self._runs = RuleSetRuns([*self.whole_batch, *formats], run)
        return self._runs


class _ShowsErrorsAsText:
    @classmethod
    @renderer(renderer_type=LegacyDiagnosticRendererType.UNEXPECTED_STATEMENT)
    def _diagnostic_unexpected_statement_renderer(
        cls, configuration: Any = None, result: Any = None, runtime_configuration: Any = None
    ) -> Any:
        """GX writes a traceback into the page unescaped, and our messages may quote cells."""
        if message := result.exception_info.get("exception_message"):
            return [rendering.text(message, "text-danger d-block font-weight-bold")]
        return super()._diagnostic_unexpected_statement_renderer(result=result)  # type: ignore[misc]


class _OurExpectation(_ShowsErrorsAsText):
    """Connects GX's hooks to the methods below, which each of our expectations fills in."""

    def _register(self, validation: Validation, result_format: dict[str, Any]) -> None:
        raise NotImplementedError

    def _result(self, runs: Any, result_format: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    @classmethod
    def _sentence(cls, kwargs: dict[str, Any]) -> str:
        raise NotImplementedError

    @classmethod
    def _content(cls, kwargs: dict[str, Any]) -> list[Any]:
        return [rendering.text(cls._sentence(kwargs))]

    def get_validation_dependencies(
        self: Any, execution_engine: Any = None, runtime_configuration: Any = None
    ) -> Any:
        if execution_engine:
            result_format = internals.result_format(self, runtime_configuration)
            self._register(Validation.of(runtime_configuration), result_format)
        return Expectation.get_validation_dependencies(self, execution_engine, runtime_configuration)

    def _validate(
        self: Any, metrics: Any, runtime_configuration: Any = None, execution_engine: Any = None
    ) -> Any:
        runs = Validation.of(runtime_configuration).runs(execution_engine, self.batch_id)
        return self._result(runs, internals.result_format(self, runtime_configuration))

    @classmethod
    @renderer(renderer_type=LegacyRendererType.PRESCRIPTIVE)
    def _prescriptive_renderer(
        cls, configuration: Any = None, result: Any = None, runtime_configuration: Any = None
    ) -> Any:
        return cls._content((configuration or result.expectation_config).kwargs)

    @classmethod
    def _prescriptive_template(cls, renderer_configuration: Any) -> Any:
        sentence = cls._sentence(renderer_configuration.kwargs)
        renderer_configuration.add_param(name="text", param_type=RendererValueType.STRING, value=sentence)
        renderer_configuration.template_str = "$text"
        return renderer_configuration

    @classmethod
    @renderer(renderer_type=LegacyDiagnosticRendererType.UNEXPECTED_TABLE)
    def _diagnostic_unexpected_table_renderer(
        cls, configuration: Any = None, result: Any = None, runtime_configuration: Any = None
    ) -> Any:
        return rendering.result_content(result.result or {})


class ExpectRowsToPassOutlierRule(_OurExpectation, BatchExpectation):
    """Expect no row to be flagged by one outlier rule. `checks.to_gx()` makes these."""

    rule: str  # serialized, with its baseline
    column: str | None = None  # only to file the rule under its column in Data Docs
    mostly: float = internals.pydantic.Field(default=1, ge=0, le=1)

    success_keys: ClassVar[tuple[str, ...]] = ("rule", "mostly")

    def _register(self, validation: Validation, result_format: dict[str, Any]) -> None:
        validation.result_formats[self.rule] = result_format

    def _result(self, runs: Any, result_format: dict[str, Any]) -> dict[str, Any]:
        return rule_result(runs.of(self.rule), deserialize(self.rule).name, self.mostly, result_format)

    @classmethod
    def _sentence(cls, kwargs: dict[str, Any]) -> str:
        return rendering.rule_text(kwargs["rule"], kwargs.get("mostly", 1))

    @classmethod
    def _content(cls, kwargs: dict[str, Any]) -> list[Any]:
        return rendering.rule_content(kwargs["rule"], kwargs.get("mostly", 1))


class _OnWholeBatch(_OurExpectation):
    def _register(self: Any, validation: Validation, result_format: dict[str, Any]) -> None:
        validation.whole_batch |= dict.fromkeys(self.rules)


class ExpectBatchChecksToPass(_OnWholeBatch, BatchExpectation):
    """Expect no batch check to fail the batch, or to quarantine a segment of it."""

    rules: list[str]  # serialized: the rules, then the batch checks

    success_keys: ClassVar[tuple[str, ...]] = ("rules",)

    def _result(self, runs: Any, result_format: dict[str, Any]) -> dict[str, Any]:
        verdict = runs.of(self.rules[-1]).verdict
        stopping = sum(each.action in ("fail", "quarantine") for each in verdict.incidents)
        details = {"incidents": _report_incidents(verdict, result_format)}
        return {"success": not stopping, "result": {"observed_value": stopping, "details": details}}

    @classmethod
    def _sentence(cls, kwargs: dict[str, Any]) -> str:
        return "No batch check may fail the batch, or quarantine a segment of it."


class ExpectRunToPass(_OnWholeBatch, BatchExpectation):
    """Expect `checks.run` to pass: no failing batch check or `fail` rule, and `max_removed` kept."""

    rules: list[str]  # serialized: the rules, then any batch checks

    success_keys: ClassVar[tuple[str, ...]] = ("rules",)

    def _result(self, runs: Any, result_format: dict[str, Any]) -> dict[str, Any]:
        verdict = runs.of_set(self.rules).verdict
        stats = verdict.stats
        details = {
            "rows": stats.input,
            "most_removed": verdict.config.most_removed(stats.input),
            "failing_rules": sorted(stats.failing),
            "incidents": _report_incidents(verdict, result_format),
        }
        return {"success": verdict.passed, "result": {"observed_value": stats.removed, "details": details}}

    @classmethod
    def _sentence(cls, kwargs: dict[str, Any]) -> str:
        config = engine_of(*kwargs["rules"]).config
        limit = config.removal_limit + (" rows" if isinstance(config.max_removed, int) else " of the rows")
        batch_checks = " No batch check may fail." if config.batches.is_on else ""
        return (
            f"The outlier rules must quarantine or drop at most {limit}, and no rule "
            f"with action fail may flag one.{batch_checks}"
        )


def _report_incidents(verdict: Verdict, result_format: dict[str, Any]) -> list[dict[str, Any]]:
    """The incidents as records. A warning is also logged, since it leaves the expectation successful."""
    hides_values = result_format.get("exclude_unexpected_values")
    for each in verdict.incidents:
        if each.action == "warn":
            _log.warning("Batch check %r: %s", each.check, "fired" if hides_values else each.reason)
    names = _INCIDENT_LABELS if hides_values else _INCIDENT_LABELS + _INCIDENT_VALUES
    return [{name: getattr(each, name) for name in names} for each in verdict.incidents]


def guard(names: list[str]) -> Expectation:
    """An expectation that fails where ours are not registered, since no table has these columns.

    GX leaves out the expectations that it does not know, and would pass.
    """
    return gxe.ExpectTableColumnsToMatchSet(
        column_set=[_NEEDED_IMPORT, *(f"for rule {name}" for name in names)],
        exact_match=False,
        description=f"The outlier rules of this suite must be loaded: {_NEEDED_IMPORT}.",
        meta={GUARDED: names},
    )


internals.unregister(gxe.ExpectTableColumnsToMatchSet)


class ExpectTableColumnsToMatchSet(_ShowsErrorsAsText, gxe.ExpectTableColumnsToMatchSet):
    """GX's own, unless `meta` marks it as a guard. A guard passes if its rules are in the validation."""

    def get_validation_dependencies(
        self, execution_engine: Any = None, runtime_configuration: Any = None
    ) -> Any:
        base: Any = Expectation if GUARDED in (self.meta or {}) else gxe.ExpectTableColumnsToMatchSet
        return base.get_validation_dependencies(self, execution_engine, runtime_configuration)

    def _validate(self, metrics: Any, runtime_configuration: Any = None, execution_engine: Any = None) -> Any:
        if not self.meta or GUARDED not in self.meta:
            return super()._validate(metrics, runtime_configuration, execution_engine)
        validation = Validation.of(runtime_configuration)
        texts = [*validation.result_formats, *filter(is_batch_checks, validation.whole_batch)]
        present = {deserialize(text).name for text in texts}
        if lost := [name for name in self.meta[GUARDED] if name not in present]:
            raise ConfigError(
                f"The suite has lost the outlier rules {', '.join(map(repr, lost))}. GX erases them when a "
                "suite is saved without `import outlier_checks.gx`. Compile the suite again."
            )
        return {"success": True, "result": {}}

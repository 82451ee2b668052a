"""Our expectations. They declare no metrics: `validation` hands the batch to the engine."""

from typing import Any, ClassVar

from great_expectations.compatibility import pydantic
from great_expectations.expectations.expectation import BatchExpectation, Expectation
from great_expectations.render import LegacyDiagnosticRendererType, LegacyRendererType
from great_expectations.render.renderer.renderer import renderer
from great_expectations.render.renderer_configuration import RendererValueType

from outlier_checks.integrations.gx import rendering
from outlier_checks.integrations.gx.results import validate_rule
from outlier_checks.integrations.gx.validation import run_all, validation_of
from outlier_checks.integrations.serialization import engine_of


class ShowsErrorsAsText:
    @classmethod
    @renderer(renderer_type=LegacyDiagnosticRendererType.UNEXPECTED_STATEMENT)
    def _diagnostic_unexpected_statement_renderer(
        cls, configuration: Any = None, result: Any = None, runtime_configuration: Any = None
    ) -> Any:
        """GX writes a traceback into the page unescaped, and our messages may quote cells."""
        if message := result.exception_info.get("exception_message"):
            return [rendering.text(message, "text-danger d-block font-weight-bold")]
        return super()._diagnostic_unexpected_statement_renderer(result=result)  # type: ignore[misc]


class RunsRule(ShowsErrorsAsText):
    """For an expectation that may stand for a rule. Where it does not, its base class does the work."""

    def packed_rule(self) -> str | None:
        raise NotImplementedError

    def get_validation_dependencies(
        self: Any, execution_engine: Any = None, runtime_configuration: Any = None
    ) -> Any:
        if not (packed := self.packed_rule()):
            return super().get_validation_dependencies(execution_engine, runtime_configuration)  # type: ignore[misc]
        if execution_engine:
            validation_of(execution_engine, self.batch_id).announced[packed] = None
        return Expectation.get_validation_dependencies(self, execution_engine, runtime_configuration)

    def _validate(
        self: Any, metrics: Any, runtime_configuration: Any = None, execution_engine: Any = None
    ) -> Any:
        if not (packed := self.packed_rule()):
            return super()._validate(metrics, runtime_configuration, execution_engine)  # type: ignore[misc]
        result_format = self._get_result_format(runtime_configuration)
        return validate_rule(packed, self.mostly, result_format, execution_engine, self.batch_id)

    @classmethod
    @renderer(renderer_type=LegacyRendererType.PRESCRIPTIVE)
    def _prescriptive_renderer(
        cls, configuration: Any = None, result: Any = None, runtime_configuration: Any = None
    ) -> Any:
        expectation = (configuration or result.expectation_config).to_domain_obj()
        if packed := expectation.packed_rule():
            return rendering.rule_content(packed, expectation.mostly)
        return super()._prescriptive_renderer(  # type: ignore[misc]
            configuration=configuration, result=result, runtime_configuration=runtime_configuration
        )

    @classmethod
    @renderer(renderer_type=LegacyDiagnosticRendererType.UNEXPECTED_TABLE)
    def _diagnostic_unexpected_table_renderer(
        cls, configuration: Any = None, result: Any = None, runtime_configuration: Any = None
    ) -> Any:
        if result and "rule" in (result.result or {}).get("details", {}):
            return rendering.findings_content(result.result)
        return super()._diagnostic_unexpected_table_renderer(result=result)  # type: ignore[misc]


def _as_template(configuration: Any, words: str) -> Any:
    configuration.add_param(name="text", param_type=RendererValueType.STRING, value=words)
    configuration.template_str = "$text"
    return configuration


class ExpectRowsToPassOutlierRule(RunsRule, BatchExpectation):
    """Expect no row to be flagged by one outlier rule. `checks.to_gx()` makes these."""

    rule: str  # packed, with its baseline
    column: str | None = None  # only to file the rule under its column in Data Docs
    mostly: float = pydantic.Field(default=1, ge=0, le=1)

    success_keys: ClassVar[tuple[str, ...]] = ("rule", "mostly")

    def packed_rule(self) -> str:
        return self.rule

    @classmethod
    def _prescriptive_template(cls, renderer_configuration: Any) -> Any:
        kwargs = renderer_configuration.kwargs
        return _as_template(
            renderer_configuration, rendering.rule_text(kwargs["rule"], kwargs.get("mostly", 1))
        )


class ExpectRunToPass(ShowsErrorsAsText, BatchExpectation):
    """Expect no `fail` rule to flag a row, and the rules together to remove no more than `max_removed`."""

    rules: list[str]  # packed

    success_keys: ClassVar[tuple[str, ...]] = ("rules",)

    def _validate(self, metrics: Any, runtime_configuration: Any = None, execution_engine: Any = None) -> Any:
        outcome = run_all(self.rules, execution_engine, self.batch_id)
        most = engine_of(*self.rules).config.most_removed(outcome.rows)
        details = {"rows": outcome.rows, "most_removed": most, "failing_rules": sorted(outcome.failing)}
        return {
            "success": outcome.removed <= most and not outcome.failing,
            "result": {"observed_value": outcome.removed, "details": details},
        }

    @staticmethod
    def _words(rules: list[str]) -> str:
        limit = engine_of(*rules).config.max_removed
        share = "" if isinstance(limit, int) else " of the"
        return (
            f"The outlier rules must quarantine or drop at most {limit!s}{share} rows, "
            "and no rule with action fail may flag one."
        )

    @classmethod
    @renderer(renderer_type=LegacyRendererType.PRESCRIPTIVE)
    def _prescriptive_renderer(
        cls, configuration: Any = None, result: Any = None, runtime_configuration: Any = None
    ) -> Any:
        return [rendering.text(cls._words((configuration or result.expectation_config).kwargs["rules"]))]

    @classmethod
    def _prescriptive_template(cls, renderer_configuration: Any) -> Any:
        return _as_template(renderer_configuration, cls._words(renderer_configuration.kwargs["rules"]))

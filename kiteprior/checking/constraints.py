"""The verdict on a law, a balance, a rule or a control."""

from dataclasses import replace

from kiteprior.checking.equations import check_equation
from kiteprior.checking.results import ConstraintCheck, Verdict
from kiteprior.checking.survey import Survey
from kiteprior.checking.tally import report_broken, subject, tally
from kiteprior.compiler.residuals import rule_residual
from kiteprior.language.spec import Constraint, Equation, Rule


def check_constraint(survey: Survey, constraint: Constraint) -> ConstraintCheck:
    earlier_findings = len(survey.findings)
    if isinstance(constraint, Equation):
        result = check_equation(survey, constraint)
    else:
        result = _check_rule(survey, constraint)
    if not result.checked:
        message = f"{subject(constraint)} could not be checked on any normal row"
        hint = "a term is always missing, its `when` never holds, or there are too few rows to fit it"
        survey.report("unchecked", "warning", constraint, message, hint)
        return result
    severities = {finding.severity for finding in survey.findings[earlier_findings:]}
    verdict: Verdict = "disagrees" if "error" in severities else "doubtful" if severities else "agrees"
    return replace(result, verdict=verdict)


def _check_rule(survey: Survey, rule: Rule) -> ConstraintCheck:
    residual = survey.everything.gather(lambda evaluator: rule_residual(rule, evaluator))
    result = tally(survey, rule, residual, residual == 1)
    if result.broken:
        report_broken(survey, rule, result, survey.severity(result.broken, result.checked))
    return result

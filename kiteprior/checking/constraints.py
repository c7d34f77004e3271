"""Laws, balances, rules and controls against the data: on which rows each is broken, and what that says."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from kiteprior.checking.balance import Balance
from kiteprior.checking.judging import Judge
from kiteprior.checking.limits import NO_LIMIT, RULE_LIMIT, limit_of, row_tolerances
from kiteprior.checking.misfits import find_misfit, is_exact_claim
from kiteprior.checking.own_units import coefficients
from kiteprior.checking.results import Agreement, ConstraintCheck, Severity
from kiteprior.checking.sensors import report_gross
from kiteprior.checking.survey import Survey, subject
from kiteprior.compiler.equation_rows import as_fitted, round_the_compass
from kiteprior.compiler.fit_summaries import FitSummaries
from kiteprior.compiler.residuals import FittedEquation
from kiteprior.compiler.screening import blamed_zeros
from kiteprior.compiler.stretches import runs
from kiteprior.compiler.transform import variables_of
from kiteprior.data.series import BoolArray
from kiteprior.language.spec import Constraint, Equation
from kiteprior.language.writing import counted

_AT_ONCE = 32  # Constraints. Each pass of the engine reads every sensor, and holds every residual.
_DROPOUT_SPREADS = 10.0
_MANY_ROWS = 0.05
_EPISODE_ROWS = 6
_EPISODE_SHARE = 0.02


def check_constraints(
    survey: Survey, constraints: Sequence[Constraint]
) -> Iterator[tuple[ConstraintCheck, Judge]]:
    """Each one's result, once its findings are in the survey, and what judged it."""
    for start in range(0, len(constraints), _AT_ONCE):
        judge = Judge(survey, constraints[start : start + _AT_ONCE])
        cases = [
            _LawCase(judge, column, each) if isinstance(each, Equation) else _Case(judge, column, each)
            for column, each in enumerate(judge.constraints)
        ]
        table = judge.broken([case.residual for case in cases], [case.limit for case in cases])
        for case, broken in zip(cases, table.T, strict=True):
            yield case.concluded(broken), judge


class _Case:
    """A constraint's residual and its limit, and then what follows from the rows that are over it."""

    def __init__(self, judge: Judge, column: int, constraint: Constraint) -> None:
        self.survey, self.constraint = judge.survey, constraint
        self.residual, self.limit = judge.residual(column), RULE_LIMIT

    def concluded(self, broken: BoolArray) -> ConstraintCheck:
        survey, earlier_findings = self.survey, len(self.survey.findings)
        result = self._reported(self._tally(broken), broken)
        if not result.checked:
            message = f"{subject(self.constraint)} could not be checked on any normal row"
            hint = "a term is always missing, its `when` never holds, or there are too few rows to fit it"
            survey.report("unchecked", "warning", self.constraint, message, hint)
            return result
        severities = {finding.severity for finding in survey.findings[earlier_findings:]}
        verdict: Agreement = "disagrees" if "error" in severities else "doubtful" if severities else "agrees"
        return replace(result, verdict=verdict)

    def _tally(self, broken: BoolArray) -> ConstraintCheck:
        survey, constraint, residual = self.survey, self.constraint, self.residual
        checked = ~np.isnan(residual)
        imperfect = np.flatnonzero(survey.normal & checked & (residual != 0))
        worst = imperfect[np.argsort(-np.abs(residual[imperfect]), kind="stable")]
        return ConstraintCheck(
            name=constraint.name,
            kind=constraint.kind,
            verdict="untested",
            rows=int(survey.normal.sum()),
            checked=int((checked & survey.normal).sum()),
            broken=int((broken & survey.normal).sum()),
            event_checked=int((checked & survey.in_event).sum()),
            event_broken=int((broken & survey.in_event).sum()),
            worst=survey.places(worst, residual if isinstance(constraint, Equation) else None),
        )

    def _reported(self, result: ConstraintCheck, broken: BoolArray) -> ConstraintCheck:
        if result.broken:
            self._report_broken(result, self.survey.severity(result.broken, result.checked))
        return result

    def _report_broken(self, result: ConstraintCheck, severity: Severity) -> None:
        survey, constraint = self.survey, self.constraint
        amount = (
            "" if result.tolerance is None else f" by more than {result.tolerance:.3g} {result.unit}".rstrip()
        )
        message = (
            f"{subject(constraint)} is broken{amount} on {result.broken:,} of "
            f"{counted(result.checked, 'normal row')} ({result.broken / result.checked:.2%})"
        )
        hint = "if the plant was at fault then, label those rows; if not, correct the spec"
        if isinstance(constraint, Equation) and constraint.limit is not None:
            hint += " or widen its `limit`"
        elif isinstance(constraint, Equation):
            hint += " or widen `within`" if constraint.within else " or state a tolerance with `within`"
        survey.report(
            "broken", severity, constraint, message, hint, result.broken, result.worst[: result.broken]
        )


class _LawCase(_Case):
    """An equation is broken by more or less, and may be wrong as a whole."""

    def __init__(self, judge: Judge, column: int, law: Equation) -> None:
        super().__init__(judge, column, law)
        survey, divisors = self.survey, judge.divisors(column)
        self.law, self.fit, self.notes = law, judge.fits[law.name], judge.notes[law.name]
        # The rows that a lone zero spoils. Its sensor gets the finding, and the law does not.
        own = variables_of(law)
        self.sensors = [index for index, each in enumerate(survey.spec.variables) if each.name in own]
        far_off = (np.abs(self.residual) > _DROPOUT_SPREADS * divisors) & survey.normal
        doubted = [np.where(survey.tripped, np.nan, survey.everything.column(at)) for at in self.sensors]
        self.dropouts = blamed_zeros(law, doubted, far_off)
        self.residual[self.dropouts.any(axis=0)] = np.nan
        if law.limit is not None:
            self.residual[np.isnan(survey.everything.value(law.limit))] = np.nan

        self.usable, self.limit = survey.normal & ~np.isnan(self.residual), NO_LIMIT
        if self.usable.any():
            balance = self._balance()
            self.misfit, self.rms = find_misfit(survey, balance, self.usable), balance.rms
            self.closure = balance.closure(balance.rms) if balance.equation.relation == "=" else None
            width = divisors / self.fit.divisor
            tolerances = row_tolerances(survey, law, balance, self.misfit, width, self.usable)
            self.tolerance = float(np.median(tolerances[self.usable]))
            self.limit = limit_of(tolerances, self.tolerance, self.fit.divisor)
            self.gross = np.abs(self.residual) > (3 if is_exact_claim(law) else 10) * tolerances

    def _balance(self) -> Balance:
        """Curves and groups stand in it as one fitted column. A one-sided fit is without its margin."""
        law, fit, sample, residual = as_fitted(self.law), self.fit, self.survey.everything, self.residual
        if law is not self.law:
            residual = sample.gather(lambda each: FittedEquation(law, fit, each).residual)
        if fit.groups and law.regressors:
            fitted = sample.gather(lambda each: FittedEquation(law, fit, each).fitted_part())
            columns = np.column_stack([np.ones(len(fitted)), fitted])
        else:
            columns = sample.table([regressor.value for regressor in law.regressors])
        terms = sample.table([term.value for term in law.terms])
        if law.circular:  # The turns that the residual leaves out are left out of its first term too.
            fitted = sample.gather(lambda each: FittedEquation(law, fit, each).fitted_part()) * law.unit.scale
            whole = terms.sum(axis=1) + fitted
            terms[:, 0] += round_the_compass(law, whole) - whole
        return Balance(law, terms[self.usable], columns[self.usable], residual[self.usable] * law.unit.scale)

    def _reported(self, result: ConstraintCheck, broken: BoolArray) -> ConstraintCheck:
        survey, law = self.survey, self.law
        for index, rows in zip(self.sensors, self.dropouts, strict=True):
            if len(positions := np.flatnonzero(rows & ((values := survey.everything.column(index)) == 0))):
                reason = f"it drops to 0 for a moment, against {subject(law)}"
                report_gross(survey, survey.spec.variables[index], positions, values, reason)
        if not result.checked:
            return result
        for note in self.notes:
            if note.code == "underdetermined":
                survey.report(note.code, "warning", law, note.message, "remove the terms that add nothing")

        summaries, misfit = FitSummaries(law, self.fit, survey.normal_sample), self.misfit
        result = replace(
            result,
            unit=law.unit.text,
            tolerance=self.tolerance,
            bias=float(np.sum(self.residual[self.usable] / self.usable.sum())),
            rms=self.rms / law.unit.scale,
            closure=self.closure,
            curves=summaries.curves(),
            fleet=summaries.fleet(),
            coefficients=coefficients(law, self.fit.coefficients or ()),
        )
        if misfit:
            worst = result.worst[: result.broken]
            survey.report(
                misfit.code, misfit.severity, law, misfit.message, misfit.hint, result.broken, worst
            )
        if not (misfit and misfit.severity == "error") and (severity := self._severity(broken[self.usable])):
            self._report_broken(result, severity)
        return result

    def _severity(self, broken: BoolArray) -> Severity | None:
        """Noise has tails, so a few scattered rows just past the tolerance are counted and no more."""
        count, rows, lengths = int(broken.sum()), len(broken), np.diff(runs(broken))
        in_episodes = int(lengths[lengths >= _EPISODE_ROWS].sum())
        exact, gross = is_exact_claim(self.law), (self.gross[self.usable] & broken).any()
        stated = exact or self.law.limit is not None
        if count > _MANY_ROWS * rows or in_episodes > _EPISODE_SHARE * rows or (exact and gross):
            return self.survey.severity(count, rows)
        return "warning" if in_episodes or gross or (stated and count) else None

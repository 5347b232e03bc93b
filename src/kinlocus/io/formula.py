"""Model formulas in the notation of R and lme4: `stage ~ age * sex + (1 | site/family)`.

formulaic does only the algebra of terms, on placeholders. It never sees the data or evaluates anything, so a formula
cannot run code or drop rows.
"""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kinlocus.errors import InputError

_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "I": np.asarray,
    **{function.__name__: function for function in (np.log, np.log2, np.log10, np.sqrt, np.exp)},
    "abs": np.abs,
}
_AS_CATEGORIES = ("C", "factor")
_OPERATORS = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power}
_NAME = re.compile(r"`(?P<quoted>[^`]+)`|(?<![\w.])(?P<plain>[^\W\d][\w.]*)(?P<call>\s*\()?")
_PLACEHOLDER = re.compile(r"\bv\d+\b")
_RANDOM_TERM = re.compile(r"(?:^|\+)\s*\(([^()|]*)\|([^()]*)\)\s*(?=\+|$)")
_MOST_TERMS = 1000
_CANNOT_BE_READ = "cannot be read. Check its brackets and operators."


@dataclass(frozen=True)
class Factor:
    """A variable, or a function of some."""

    label: str
    variables: tuple[str, ...]
    as_categories: bool = False
    expression: ast.expr | None = field(default=None, compare=False)

    @classmethod
    def of(cls, name: str) -> Factor:
        return cls(name, (name,))

    def evaluate(self, values: list[np.ndarray]) -> np.ndarray:
        """From the values of `variables`."""
        if self.expression is None:
            return values[0]
        with np.errstate(all="ignore"):
            return _evaluate(self.expression, dict(zip(_placeholders(self.expression), values, strict=True)))


Term = tuple[Factor, ...]
Grouping = tuple[str, ...]
"""The columns whose combinations are the levels of a random intercept."""


@dataclass(frozen=True)
class Formula:
    traits: list[str] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)
    groupings: list[Grouping] = field(default_factory=list)

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for term in self.terms for factor in term for name in factor.variables))


def parse_formula(text: str) -> Formula:
    try:
        return _Parser().parse(text)
    except _Unreadable as problem:
        raise InputError(f"--formula {text!r} {problem}") from None
    except RecursionError, OverflowError:
        raise InputError(f"--formula {text!r} has a term too long or a number too large. Simplify it.") from None


def nested(names: str) -> list[Grouping]:
    """`site/family` is site, and family within site. `site:family` is the second alone."""
    groupings: list[Grouping] = [()]
    for part in names.split("/"):
        groupings.append((*groupings[-1], *(name.strip() for name in part.split(":"))))
    return groupings[1:]


class _Unreadable(Exception):
    """Its text continues a sentence about the formula."""


class _Parser:
    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def parse(self, text: str) -> Formula:
        hidden = _NAME.sub(self._hide, text)
        if odd := re.search(r"[^\w\s~+\-*/:^().|]", hidden, re.ASCII):
            raise _Unreadable(f"holds {odd[0]!r}. Put a column's name in backticks if it has spaces or symbols.")
        if odd := re.search(r"(?<![\w.])(?!(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?(?![\w.]))\.?\d[\w.]*", hidden):
            raise _Unreadable(f"holds {odd[0]!r}, which is no number. Put a name that starts so in backticks.")
        if re.search(r"\bv\d+\s+v\d+\b", hidden):
            raise _Unreadable("has two names in a row. Join them with +, or put a name with spaces in backticks.")
        left, _, right = hidden.rpartition("~")
        if not re.fullmatch(r"\s*(v\d+(\s*\+\s*v\d+)*\s*)?", left):
            raise _Unreadable("must have only traits before its ~, joined by +.")
        groupings = [grouping for found in _RANDOM_TERM.findall(right.strip()) for grouping in self._random(*found)]
        fixed = _RANDOM_TERM.sub("", right.strip()).strip().removeprefix("+")
        if "|" in fixed:
            raise _Unreadable("has a | out of place. Add a random intercept as + (1 | family).")
        formula = Formula(self._shown(left), self._terms(fixed), groupings)
        if lost := [name for name in self._shown(fixed) if name not in formula.variables]:
            raise _Unreadable(
                f"leaves {lost[0]} in no term, since - removes terms. Put a name with a hyphen in backticks, and a "
                "range of columns in --covar-name."
            )
        return formula

    def _hide(self, found: re.Match[str]) -> str:
        if found["call"]:
            if found["plain"] not in (known := [*_FUNCTIONS, *_AS_CATEGORIES]):
                raise _Unreadable(f"calls {found['plain']}, which is not one of {', '.join(known)}.")
            return found["plain"] + "("
        name = found["quoted"] or found["plain"]
        placeholder = next((key for key, known in self._names.items() if known == name), f"v{len(self._names)}")
        self._names[placeholder] = name
        return placeholder

    def _shown(self, hidden: str) -> list[str]:
        return [self._name(placeholder) for placeholder in _PLACEHOLDER.findall(hidden)]

    def _name(self, placeholder: str) -> str:
        if placeholder not in self._names:
            raise _Unreadable("has a name that it cannot read. Put it in backticks.")
        return self._names[placeholder]

    def _random(self, effect: str, groups: str) -> list[Grouping]:
        if effect.strip() != "1":
            raise _Unreadable("has a random slope. Only random intercepts are fitted, as in (1 | family).")
        if not re.fullmatch(r"\s*v\d+(\s*[:/]\s*v\d+)*\s*", groups):
            raise _Unreadable("must name columns after a |, as in (1 | family) or (1 | site/family).")
        return [tuple(map(self._name, grouping)) for grouping in nested(groups)]

    def _terms(self, fixed: str) -> list[Term]:
        # A plain sum needs no algebra, and importing formulaic takes half a second.
        if re.fullmatch(r"\s*((1|v\d+)(\s*\+\s*v\d+)*\s*)?", fixed):
            return [(Factor.of(name),) for name in dict.fromkeys(self._shown(fixed))]
        import formulaic
        from formulaic.errors import FormulaicError

        outside_calls = fixed
        while (shorter := re.sub(r"\w\((?:[^()]|\([^()]*\))*\)", "f", outside_calls)) != outside_calls:
            outside_calls = shorter
        if re.search(r"\w\s*(\^|\*\*)", outside_calls):
            raise _Unreadable("raises a name to a power, which means the name itself. Write a square as I(age^2).")
        if _most_terms(outside_calls) > 20 * _MOST_TERMS:
            raise _Unreadable("asks for too many interactions. Multiply fewer terms, or lower the power.")
        try:
            parsed = [term.factors for term in formulaic.Formula(fixed.replace("^", "**"))]
        except FormulaicError, SyntaxError, ValueError, AttributeError:
            raise _Unreadable(_CANNOT_BE_READ) from None
        if not parsed or [factor.expr for factor in parsed[0]] != ["1"]:
            raise _Unreadable("removes the intercept, which every model has. Leave out the 0 or -1.")
        if len(parsed) > _MOST_TERMS:
            raise _Unreadable(f"has {len(parsed):,} terms, and a model may have {_MOST_TERMS:,}.")
        return [tuple(self._factor(factor.expr) for factor in factors) for factors in parsed[1:]]

    def _factor(self, source: str) -> Factor:
        label = _PLACEHOLDER.sub(lambda found: self._name(found[0]), source.replace(" ", "").replace("**", "^"))
        try:
            expression = ast.parse(source, mode="eval").body
            variables = tuple(map(self._name, _placeholders(expression)))
            match expression:
                case ast.Name():
                    return Factor.of(label)
                case ast.Call(ast.Name(function), [ast.Name()], []) if function in _AS_CATEGORIES:
                    return Factor(variables[0], variables, as_categories=True)
            factor = Factor(label, variables, expression=expression)
            factor.evaluate([np.ones(1)] * len(variables))
        except SyntaxError, KeyError:
            variables = ()
        if not variables:
            raise _Unreadable(f"has the term {label}, which is not a column or arithmetic on columns.")
        return factor


def _most_terms(fixed: str) -> float:
    """A bound on the terms that the algebra goes through, so that an endless expansion is never started."""

    def count(node: ast.expr) -> float:
        match node:
            case ast.BinOp(left, ast.Pow(), ast.Constant(int() as power)):
                return min(count(left) + 0.1, 1e6) ** min(power, 50) + power
            case ast.BinOp(left, ast.Mult() | ast.Div(), right):
                return (count(left) + 1) * (count(right) + 1)
            case ast.BinOp(left, ast.MatMult() | ast.Pow(), right):
                return count(left) * count(right)
            case ast.BinOp(left, _, right):
                return count(left) + count(right)
            case ast.UnaryOp(_, operand):
                return count(operand)
        return 1

    try:
        return count(ast.parse(" ".join(fixed.replace("^", "**").replace(":", "@").split()), mode="eval").body)
    except SyntaxError, RecursionError:
        raise _Unreadable(_CANNOT_BE_READ) from None


def _placeholders(expression: ast.expr) -> list[str]:
    return list(dict.fromkeys(_PLACEHOLDER.findall(ast.unparse(expression))))


def _evaluate(node: ast.expr, values: dict[str, np.ndarray]) -> Any:
    """Arithmetic and the listed functions. Anything else raises `KeyError`."""
    match node:
        case ast.Name(name):
            return values[name]
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.UnaryOp(ast.USub(), operand):
            return -_evaluate(operand, values)
        case ast.BinOp(left, operator, right):
            return _OPERATORS[type(operator)](_evaluate(left, values), _evaluate(right, values))
        case ast.Call(ast.Name(function), [argument], []):
            return _FUNCTIONS[function](_evaluate(argument, values))
    raise KeyError(type(node))

import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinlocus.errors import InputError
from kinlocus.io.covariates import Covariate
from kinlocus.io.formula import parse_formula
from kinlocus.io.formula_design import build_design


def labels(text):
    return [":".join(factor.label for factor in term) for term in parse_formula(text).terms]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y ~ age * sex", ["age", "sex", "age:sex"]),
        ("(a + b + c)^2 - a:b", ["a", "b", "c", "a:c", "b:c"]),
        ("~ `age at onset` + class + x.1 + âge + v0", ["age at onset", "class", "x.1", "âge", "v0"]),
        ("y ~ I(age^2) + log(bmi + 1):factor(site)", ["I(age^2)", "log(bmi+1):site"]),
        ("y ~ `1:100:A:G` * sex", ["1:100:A:G", "sex", "1:100:A:G:sex"]),
        ("y ~ 1 + (1 | FID)", []),
    ],
)
def test_terms(text, expected):
    assert labels(text) == expected


def test_traits_and_random_intercepts():
    formula = parse_formula("a + `b c` ~ (1|site/family) + age + (1 | rater:wave)")
    assert formula.traits == ["a", "b c"]
    assert formula.variables == ["age"]
    assert formula.groupings == [("site",), ("site", "family"), ("rater", "wave")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ open(path)", "calls open"),
        ("y ~ I(age.sum())", "calls age.sum"),
        ("y ~ {age}", "holds '{'"),
        ("y ~ I((age)(sex))", "not a column or arithmetic"),
        ("y ~ I(age // 2)", "not a column or arithmetic"),
        ("y ~ age at onset", "backticks"),
        ("y ~ age^2", r"I\(age\^2\)"),
        ("y ~ PC1-PC10", "leaves PC10 in no term"),
        ("y ~ age - 1", "intercept"),
        ("y ~ (age | FID)", "random slope"),
        ("y ~ age * (1 | FID)", "out of place"),
        ("y ~ (a + b)^99", "too many"),
        ("y ~ " + "*".join("abcdefghijklmnopqrst"), "too many"),
        ("y ~ " + "*".join(["(a + b + c + d + e + f + g + h)"] * 7), "too many"),
        ("log(y) ~ age", "only traits"),
        ("y ~ age +", "cannot be read"),
        ("y ~ .", "cannot be read"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        parse_formula(text)


@given(st.lists(st.sampled_from([*"ab12+-*/:^()|~`. ", "I(", "C(", "log(", "(1|a)"]), max_size=12))
def test_any_text_is_read_or_refused(pieces):
    with contextlib.suppress(InputError):
        assert all(name in "".join(pieces) for name in parse_formula("".join(pieces)).variables)


def design_of(text):
    rng = np.random.default_rng(0)
    variables = {
        "age": Covariate("age", rng.normal(1950, 10, 60)),
        "site": Covariate("site", np.arange(60.0) % 3, ["a", "b", "c"]),
    }
    return build_design(parse_formula(text).terms, variables, 60, "y"), variables["age"].values


def test_columns_follow_r():
    design, age = design_of("age * site + I(age^2)")
    assert [column.name for column in design.columns] == [
        *("age", "site=b", "site=c", "I(age^2)", "age:site=b", "age:site=c")
    ]
    assert np.allclose(design.matrix()[:, 3:5], np.c_[age**2, age * (np.arange(60) % 3 == 1)])
    assert np.allclose(design.matrix({"site": 2})[:, 5], age)
    assert [column.name for column in design_of("age:site")[0].columns] == ["age:site=a", "age:site=b", "age:site=c"]


@pytest.mark.parametrize(("text", "message"), [("log(age - 1950)", "no finite value"), ("sqrt(site)", "categorical")])
def test_terms_without_a_value(text, message):
    with pytest.raises(InputError, match=message):
        design_of(text)

import numpy as np
import pandas as pd
import pytest

import ppl_models as zoo
from ppl_models.topics.formulas import Covariates, Formula, covariates_of
from ppl_models.topics.periods import Periods

N = 24
TABLE = pd.DataFrame(
    {
        "party": np.resize(["whig", "tory", "green"], N),
        "year": 1990 + np.arange(N),
        "term": np.resize([1, 1, 2, 3], N),
        "my age": 30 + np.arange(N) * 7 % 11,
        "at_war": np.arange(N) % 5 == 0,
        "day": pd.date_range("2000-01-01", periods=N, freq="100D"),
        "rank": pd.Categorical(np.resize(["hi", "lo"], N), ["lo", "unused", "hi"]),
    },
    [f"d{doc}" for doc in range(N)],
)


@pytest.mark.parametrize(
    "formula",
    [
        "1",
        "~ party * year + at_war + rank",
        "bs(year, df=5) + scale(`my age`) + C(term)",
        "cr(year, df=3, constraints='center') + poly(`my age`, 2) + center(day)",
        "log(year) + sqrt(term) + I(year > 2000) + I(party == 'whig') + {year / 10}",
        "(1 | party) + year + (1 | `my age`)",
    ],
)
def test_new_documents_are_coded_as_training_coded_them(formula):
    coded = Covariates(formula, TABLE)
    whole = coded.arguments(TABLE)
    assert coded.terms[0] == "Intercept"
    assert whole["x"][:, 0].tolist() == [1] * N
    assert whole["x"][:, 1:].mean(axis=0) == pytest.approx(0, abs=1e-9)
    for rows in ([7], [20, 3]):
        part = coded.arguments(TABLE.iloc[rows])
        assert part["x"] == pytest.approx(whole["x"][rows])
        assert part["level"].tolist() == whole["level"][rows].tolist()


def test_a_new_group_has_no_effect_and_a_spline_stays_at_its_last_value():
    coded = Covariates("bs(year, df=4) + (1 | party)", TABLE)
    new = coded.arguments(pd.DataFrame({"year": [2013, 2500], "party": ["tory", "other"]}))
    assert new["level"].tolist() == [[1], [3]]
    assert new["x"][0] == pytest.approx(new["x"][1])
    assert coded.coords()["level"] == ["party[green]", "party[tory]", "party[whig]"]


def test_the_reference_is_the_first_level_or_the_one_given():
    terms = Covariates("party + rank + C(term)", TABLE, {"party": "whig", "term": 2}).terms
    assert terms[1:].tolist() == [
        "party[T.green]",
        "party[T.tory]",
        "rank[T.hi]",
        "C(term)[T.1]",
        "C(term)[T.3]",
    ]


def test_dates_are_years_and_powers_of_integers_do_not_overflow():
    matrix = Covariates("day + I(year ** 7)", TABLE).matrix(TABLE)
    assert matrix[0, 1:] == pytest.approx([2000, 1990.0**7], rel=1e-5)


@pytest.mark.parametrize(
    ("name", "gap"), [("party", None), ("party", ""), ("year", np.nan), ("year", np.inf), ("day", pd.NaT)]
)
def test_a_missing_value_is_named_with_its_documents(name, gap):
    broken = TABLE.assign(**{name: TABLE[name].mask(TABLE.index.isin(["d2", "d5"]), gap)})
    for call in (lambda: Covariates(name, broken), lambda: Covariates(name, TABLE).matrix(broken)):
        with pytest.raises(ValueError, match=f"'{name}' is missing for documents 'd2', 'd5'"):
            call()


@pytest.mark.parametrize(
    ("formula", "changes", "message"),
    [
        ("party", {"party": "new"}, "'party' is 'new' for document 'd0'"),
        ("C(term)", {"term": 9}, "Cannot apply"),
        ("year", {"year": "late"}, "held numbers"),
        ("log(year)", {"year": 0}, "is not a number for documents 'd0'"),
    ],
)
def test_new_documents_that_cannot_be_coded_are_refused(formula, changes, message):
    with pytest.raises(ValueError, match=message):
        Covariates(formula, TABLE).matrix(TABLE.assign(**changes))


@pytest.mark.parametrize(
    "formula",
    [
        "print(year)",
        "np.log(year)",
        "I(year.__class__)",
        "I([x for x in year])",
        "I(year + I('`' == print(year) == '`'))",
        """bs(year, df=4, extrapolation='"+str(print(1))+"')""",
        "bs(year, _state=year)",
        "I(year + 9 ** 9)",
        "I(year + [0] * 9)",
        "I(year + I([0]) * 9)",
        "bs(year, df=100000)",
    ],
)
def test_a_formula_runs_no_code(formula, capsys):
    with pytest.raises(ValueError, match=r"may use arithmetic|df or degree|Cannot read"):
        Formula(formula)
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ party", "no left side"),
        ("year:(1 | party)", "group's effect"),
        ("party - 1", "intercept"),
        ("party +", "Cannot read"),
        ("bs(year", "Cannot read"),
        ("month", "no column 'month'"),
    ],
)
def test_a_bad_formula_is_explained(formula, message):
    with pytest.raises(ValueError, match=message):
        Covariates(formula, TABLE)


def test_a_corpus_is_coded_once():
    corpus = zoo.Corpus.from_counts(np.ones((N, 2), int), metadata=TABLE)
    assert covariates_of("party", corpus) is covariates_of("party", corpus)
    assert len(covariates_of("party", corpus[:2]).terms) == 2


def test_periods_have_documents_and_take_new_ones_to_the_nearest():
    periods = Periods.of(pd.DataFrame({"t": [1903, 1900, 1950, 1998, 2000]}), "t", 4)
    assert periods.labels.tolist() == ["1900 to 1903", "1950", "1998 to 2000"]
    assert periods.times.tolist() == [1901.5, 1950, 1999]
    assert periods.codes(pd.DataFrame({"t": [0, 1930, 1980, 3000]})).tolist() == [0, 1, 2, 2]
    assert Periods.of(TABLE, "day", 2).labels[0] == "2000-01-01 to 2003-01-05"
    with pytest.raises(ValueError, match="numbers or dates"):
        Periods.of(TABLE, "party", 2)


def test_dates_that_a_file_gives_as_text_are_dates():
    typed = TABLE.assign(day=TABLE["day"].dt.strftime("%Y-%m-%d"))
    np.testing.assert_array_equal(
        Covariates("day", typed).matrix(typed), Covariates("day", TABLE).matrix(TABLE)
    )
    assert Periods.of(typed, "day", 3).labels.equals(Periods.of(TABLE, "day", 3).labels)
    assert "2000-04-10" in Covariates("C(day)", typed).terms[1]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1.5", "#DIV/0!", *map(str, range(N - 2))], r"text for document 'd1', as in '#DIV/0!'"),
        (["(3.5)", *map(str, range(N - 1))], r"text for document 'd0'"),
        (TABLE["day"].dt.strftime("%d/%m/%Y"), "dates as text"),
        (TABLE["day"].dt.strftime("%d %b %Y"), "dates as text"),
    ],
)
def test_text_that_is_nearly_numbers_or_dates_is_a_factor_only_if_asked(values, message):
    typed = TABLE.assign(x=values)
    with pytest.raises(ValueError, match=message):
        Covariates("x", typed)
    assert len(Covariates("C(x)", typed).terms) == N

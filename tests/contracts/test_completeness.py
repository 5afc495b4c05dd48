"""No op lacks a case, a reference, a benchmark or its documentation."""

import doctest
import inspect

import numpy as np
import pytest

import numbaops as nb
from numbaops import reference
from numbaops._dispatch.records import FUNCTIONS, OPS
from perf.rows import all_rows

from ..cases import all_cases, only_if

NAMES = {record.name for record in OPS.values()}


@pytest.mark.quick
def test_every_op_has_one_case_which_runs_it_on_both_devices():
    assert sorted(case.name for case in all_cases() if not case.own) == sorted(NAMES)


@pytest.mark.quick
def test_every_op_has_a_reference():
    assert NAMES - set(vars(reference)) == set()


@pytest.mark.quick
def test_every_op_has_a_benchmark():
    assert NAMES - {name for row in all_rows().values() for name in row.ops} == set()


@pytest.mark.quick
def test_every_function_is_exported_and_documented():
    for name, function in FUNCTIONS.items():
        assert getattr(nb, name) is function.public
        assert function.public.__doc__, name


@only_if(lambda case: not case.own)
def test_the_docstrings_examples_run(case):
    """pytest's own collector passes over these, since their module is the package itself."""
    scope = {**vars(nb), "np": np, "numbaops": nb}
    text = "\n\n".join(inspect.getdoc(function) for function in (case.op, case.backward) if function)
    examples = doctest.DocTestParser().get_doctest(text, scope, case.name, None, 0)
    outcome = doctest.DocTestRunner().run(examples)
    assert outcome.attempted and not outcome.failed

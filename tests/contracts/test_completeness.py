"""No op lacks a case, a reference, a benchmark or its documentation."""

import numbaops as nb
from numbaops import reference
from numbaops._core.calls.records import FUNCTIONS, OPS
from perf.rows import all_rows

from ..cases import all_cases

NAMES = {record.name for record in OPS.values()}


def test_every_op_has_one_case_which_runs_it_on_both_devices():
    assert sorted(case.name for case in all_cases()) == sorted(NAMES)


def test_every_op_has_a_reference():
    assert NAMES - set(vars(reference)) == set()


def test_every_op_has_a_benchmark():
    assert NAMES - {name for row in all_rows().values() for name in row.ops} == set()


def test_every_function_is_exported_and_documented():
    for name, function in FUNCTIONS.items():
        assert getattr(nb, name) is function.public
        assert function.public.__doc__, name


def test_every_op_has_an_example_in_its_docstring():
    assert [record.name for record in OPS.values() if ">>>" not in record.forward.public.__doc__] == []

import doctest

import numba
import numpy as np
import pytest

import numbaops as nb
from numbaops import _precompile
from numbaops.__main__ import main
from numbaops._dispatch.records import OPS

from .scripts import run


def test_info_prints_versions_vector_width_threads_and_cuda(capsys):
    main(["info"])
    printed = {line[:14].strip(): line[14:] for line in capsys.readouterr().out.splitlines()}
    assert printed["numba"] == numba.__version__
    assert printed["threads"] == str(nb.get_num_threads())
    assert printed["vector width"] in ("128 bits", "256 bits", "512 bits")
    assert printed["CUDA"]


def test_compile_names_an_unknown_op(capsys):
    with pytest.raises(SystemExit):
        main(["compile", "sofmax"])
    assert "no op is named sofmax" in capsys.readouterr().err


def documented_arguments(record):
    """The arguments of the first call in an op's docstring."""

    class Called(Exception):
        pass

    def spy(*args, **keywords):
        raise Called(dict(zip(record.forward.kinds, args), **keywords))

    scope = {**vars(nb), "np": np, "numbaops": nb, record.name: spy}
    with pytest.raises(Called) as called:
        for example in doctest.DocTestParser().get_examples(record.forward.public.__doc__):
            exec(example.source, scope)
    return called.value.args[0]


def test_compile_gives_each_required_array_the_rank_that_it_has_in_the_docstring():
    for record in OPS.values():
        given = next(_precompile.typical_types(record, np.dtype("float32")))
        for key, value in documented_arguments(record).items():
            kind = record.forward.arrays.get(key)
            if kind and not kind.optional and kind.holds != "group":
                assert given[key].ndim == np.ndim(value), f"list {record.name}'s {key} in _precompile._CALLS"


def test_compile_knows_a_call_of_every_op():
    assert set(_precompile._CALLS) <= {record.name for record in OPS.values()}
    for record in OPS.values():
        parameters = record.forward.parameters
        for given in _precompile.typical_types(record, np.dtype("float32")):
            assert {key for key, p in parameters.items() if p.default is p.empty} <= set(given)
            assert set(given) <= set(parameters)


def test_after_compile_no_shape_or_layout_compiles_anything(tmp_path):
    cache = {"NUMBA_CACHE_DIR": tmp_path, "NUMBAOPS_NUM_THREADS": 1}
    run(
        "from numbaops.__main__ import main; main('compile softmax cumsum tanh --dtype float32'.split())",
        **cache,
    )
    source = """
        from numbaops._compiler.native import Compiled
        built, build = [], Compiled.build
        Compiled.build = lambda *args: built.append(args[1]) or build(*args)
        for shape in (3,), (9001, 3), (3, 9001), (900, 5, 3), (300, 301):
            for x in np.ones(shape, np.float32), np.ones(shape, np.float32).T:
                for op, *options in [nb.tanh], [nb.softmax, 0], [nb.softmax, -1], [nb.cumsum, 0], [nb.cumsum]:
                    nb.vjp(op, x, *options)[1](x)
        print(built)
    """
    assert run(source, **cache) == "[]"

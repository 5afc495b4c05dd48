import numba
import pytest

import numbaops as nb
from numbaops import _precompile
from numbaops.__main__ import main
from numbaops._dispatch.records import OPS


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


def test_every_docstring_gives_compile_its_arguments():
    for record in OPS.values():
        assert set(_precompile._example(record)) <= set(record.forward.kinds)

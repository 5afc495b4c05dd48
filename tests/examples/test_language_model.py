import codecs
import unicodedata

import numpy as np
import pytest

from examples import language_model

TEXT = "The café -- “naïve”, it’s said -- opens at 9.\nAnd closes.\n" * 80
TOKENS = "the café -- “ naïve ” , it ’ s said -- opens at 9 . and closes .".split(" ") * 80


@pytest.mark.parametrize(
    "options", [[], ["--cell", "qrnn", "--softmaxes", "2"]], ids=["lstm", "qrnn_mixture"]
)
def test_a_quick_run_beats_the_unigram_model_and_the_cache_helps(options, capsys):
    unigram, ours, cached = language_model.main(["--quick", *options])
    assert cached < ours < 0.7 * unigram
    assert f"with neural cache: {cached:.1f}" in capsys.readouterr().out


@pytest.mark.parametrize(("cell", "softmaxes"), [("lstm", 1), ("qrnn", 3)])
def test_the_explicit_backward_matches_finite_differences(cell, softmaxes):
    rng = np.random.default_rng(0)
    model = language_model.Model(11, 6, cell, softmaxes, np.float64)
    ids = rng.integers(0, 11, (5, 3))
    _, states = model.differentiate(ids, [None, None], seed=1)
    model.differentiate(ids, states, seed=2)
    start, gradient = model.flat.copy(), model.flat_grad.copy()

    def loss_at(step):
        model.flat[...] = start + step
        return model.differentiate(ids, states, seed=2)[0]

    for step in rng.normal(0, 1e-6, (4, start.size)):
        assert (loss_at(step) - loss_at(-step)) / 2 == pytest.approx(gradient @ step, rel=1e-5)


SAVED_AS = {
    **{
        name: TEXT.encode(name) for name in "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252".split()
    },
    "utf-16-be with a mark": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    **{f"{name}, cut in a character": f"{TEXT}é".encode(name)[:-1] for name in ("utf-8", "utf-16")},
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "decomposed": unicodedata.normalize("NFD", TEXT).encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_text_gives_the_same_tokens_however_it_was_saved(form, tmp_path):
    (tmp_path / "text").write_bytes(SAVED_AS[form])
    assert language_model.read_tokens(tmp_path / "text") == TOKENS


RUSSIAN = "вечером мы долго гуляли по старому городу , а потом пили чай и говорили о книгах ."


@pytest.mark.parametrize(
    ("words", "saved_as", "option"),
    [
        (RUSSIAN, "cp1251", None),
        (RUSSIAN, "koi8-r", None),
        ("el niño comió mañana en la estación y después volvió a casa .", "cp1252", None),
        ("wczoraj poszliśmy do księgarni , żeby kupić książkę .", "cp1250", None),
        ("à côté de l ' église , où le garçon a déjà mangé .", "cp1252", None),
        ("the café is “ naïve ” , they said .", "mac-roman", "mac-roman"),
        ("मुझे हिन्दी की किताबें पढ़ना पसंद है ।", "utf-8", None),
        ("தமிழ் ஒரு பழமையான மொழி . مَرْحَبًا می\u200cخواهم", "utf-8", None),
    ],
    ids=["cp1251", "koi8-r", "spanish", "polish", "french", "named", "hindi", "tamil, arabic and persian"],
)
def test_words_in_other_scripts_stay_whole(words, saved_as, option, tmp_path):
    (tmp_path / "text").write_bytes(f"{words}\n".encode(saved_as) * 150)
    assert language_model.read_tokens(tmp_path / "text", option) == words.split() * 150


def test_one_accent_late_in_a_long_file_that_is_cut_decides_the_encoding(tmp_path):
    text = "plain words\n" * 20_000 + "it’s a café\n"
    (tmp_path / "text").write_bytes(f"{text}é".encode()[:-1])
    assert language_model.read_text(tmp_path / "text") == text


@pytest.mark.parametrize(("name", "message"), [("utf-9", "unknown encoding"), ("ascii", "can't decode")])
def test_a_wrong_encoding_gets_one_line(name, message, tmp_path):
    (tmp_path / "text").write_bytes(TEXT.encode())
    with pytest.raises(SystemExit, match=message):
        language_model.main(["--text", str(tmp_path / "text"), "--encoding", name])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "too short: it has 0 tokens"),
        (b"a few words", "too short: it has 3 tokens"),
        (np.random.default_rng(0).bytes(9000), "not a text file"),
        (np.arange(9000).tobytes(), "not a text file"),
    ],
    ids=["missing", "empty", "short", "noise", "numbers"],
)
def test_an_unusable_file_gets_one_line(content, message, tmp_path):
    if content is not None:
        (tmp_path / "text").write_bytes(content)
    with pytest.raises(SystemExit, match=rf"\A.*text: .*{message}.*\Z"):
        language_model.main(["--text", str(tmp_path / "text")])

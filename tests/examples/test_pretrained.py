"""The examples that run pretrained transformers. They are skipped where the models cannot be fetched."""

import importlib
import json
import re
from pathlib import Path

import numpy as np
import pytest

import numbaops as nb

from ..contracts import assert_same_bits

pytestmark = pytest.mark.xdist_group("pretrained")

GPT2, LLAMA = "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
WHISPER, DINO = "openai/whisper-tiny", "facebook/dinov2-small"
both = pytest.mark.parametrize("name", [GPT2, LLAMA], ids=["gpt2", "llama"])


@pytest.fixture
def example(monkeypatch):
    for package in "chardet", "huggingface_hub", "safetensors", "tokenizers", "tqdm":
        pytest.importorskip(package)
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    return importlib.import_module


@pytest.fixture
def available(example):
    def fetched(name):
        try:
            for file in "config.json", "tokenizer.json", "model.safetensors":
                example("pretrained").fetch(name, file)
        except SystemExit as error:
            pytest.skip(str(error))
        return name

    return fetched


@pytest.fixture
def token_ids(example, available):
    text = example("language_model").python_documentation()[:20_000]
    return lambda name: np.array(example("pretrained").read_tokenizer(available(name)).encode(text).ids)


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers")


@both
def test_logits_and_greedy_tokens_are_those_of_transformers(
    example, token_ids, torch, transformers, name, capsys
):
    prompt = token_ids(name)[:140]
    peer = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    with torch.no_grad():
        expected = peer.generate(
            torch.tensor(prompt[None]),
            max_new_tokens=8,
            do_sample=False,
            return_dict_in_generate=True,
            output_logits=True,
        )
    del peer
    session = example("decoder").Session(example("decoder").load(name, "float32")[0], 150)
    tokens = prompt[None]
    for logits in expected.logits:
        np.testing.assert_allclose(found := session.feed(tokens), logits.numpy(), 0, 1e-3)
        tokens = found.argmax(1, keepdims=True)

    decode = example("pretrained").read_tokenizer(name).decode
    capsys.readouterr()
    example("generate").main(["--model", name, "--prompt", decode(prompt.tolist()), "--tokens", "8"])
    text, _, last = capsys.readouterr().out.rstrip("\n").rpartition("\n")
    assert text == decode(expected.sequences[0].tolist())
    assert re.fullmatch(r"prefill [\d.]+ tokens/s, decode [\d.]+ tokens/s", last)


@pytest.mark.parametrize(("name", "format"), [(GPT2, "float32"), (LLAMA, "int4")], ids=["gpt2", "llama"])
def test_logits_have_the_same_bits_in_any_batch_and_in_prefill_and_decoding(example, token_ids, name, format):
    decoder, tokens = example("decoder"), token_ids(name)[: 8 * 20].reshape(8, 20)
    model, _ = decoder.load(name, format)
    states = decoder.hidden_states(model, tokens, np.arange(20), decoder.causal_attention)
    whole, alone, together = (
        nb.linear(states, model.head),
        decoder.Session(model, 20),
        decoder.Session(model, 20, 8),
    )
    for start, stop in (0, 7), (7, 8), (8, 19), (19, 20):
        assert_same_bits(alone.feed(tokens[3:4, start:stop]), whole[3:4, stop - 1])
    for position in range(20):
        assert_same_bits(together.feed(tokens[:, position : position + 1]), whole[:, position])
    assert len(alone.advance._programs) == 2  # a new length does not trace again


@both
def test_quantising_costs_little_perplexity(example, token_ids, name, monkeypatch):
    decoder, windows = example("decoder"), token_ids(name)[: 4 * 257].reshape(4, 257)

    def perplexity(format):
        model, _ = decoder.load(name, format)
        states = decoder.hidden_states(model, windows[:, :-1], np.arange(256), decoder.causal_attention)
        return np.exp(nb.linear_cross_entropy(states, model.head, None, windows[:, 1:]))

    assert perplexity("int8") < 1.01 * perplexity("float32")
    quantised, pack = perplexity("int4"), nb.pack
    monkeypatch.setattr(nb, "pack", lambda weight, format: pack(nb.unpack(pack(weight, format))))
    assert quantised < 1.02 * perplexity("int4")


@pytest.fixture
def folder(example, available, transformers, torch, tmp_path):
    """A tiny Llama in bfloat16 and in several files, with biases, its own head and scaled frequencies."""
    scaling = {
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 32,
    }
    config = transformers.LlamaConfig(
        vocab_size=49152,
        hidden_size=32,
        intermediate_size=40,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=16,
        max_position_embeddings=64,
        attention_bias=True,
        initializer_range=0.3,
        rope_scaling={"rope_type": "llama3", "rope_theta": 500.0, **scaling},
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).bfloat16().save_pretrained(tmp_path, max_shard_size="3MB")
    example("pretrained").read_tokenizer(available(LLAMA)).save(str(tmp_path / "tokenizer.json"))
    return tmp_path


def test_a_folder_loads(example, folder, transformers, torch):
    tokens = np.arange(100, 160)[None]
    expected = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)(
        torch.tensor(tokens)
    )
    found = example("decoder").Session(example("decoder").load(folder, "bfloat16")[0], 64).feed(tokens)
    np.testing.assert_allclose(found, expected.logits[:, -1].detach().numpy(), 0, 1e-3)


def test_each_fault_gets_one_line(example, folder):
    def line(*arguments):
        with pytest.raises(SystemExit) as raised:
            example("generate").main(["--model", str(folder), *arguments])
        assert "\n" not in raised.value.code
        return raised.value.code

    assert line("--prompt", "one" + " word" * 64) == "the prompt has 65 tokens, but the model's context is 64"
    assert line("--top-p", "2").startswith("cannot sample: top_p is 2")
    assert line("--prompt", "caf\udce9").startswith("an argument holds bytes")
    assert line("--model", str(folder / "absent")) == f"there is no folder {folder / 'absent'}"
    assert line("--model", str(folder / "config.json")).endswith("is a file, but a model is a folder")
    (folder / "tokenizer.json").write_text("{")
    assert line().startswith("cannot read tokenizer.json")
    shard = min(folder.glob("model-*.safetensors"))
    shard.write_bytes(shard.read_bytes()[:-9])
    assert line().startswith(f"cannot read {shard.name}")
    (folder / "model.safetensors.index.json").unlink()
    assert line().startswith("cannot find model.safetensors in the folder")
    (folder / "config.json").write_text(json.dumps({"model_type": "t5"}))
    assert "model_type 't5', but this example runs only 'gpt2' or 'llama'" in line()


def test_streaming_survives_bytes_that_make_no_character(example):
    tokenizers = example("tokenizers")
    names = ["a", "<0xE4>", "<0xB8>", "<0x96>"]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(dict(zip(names, range(4))), []))
    tokenizer.decoder = tokenizers.decoders.ByteFallback()
    pieces = list(example("generate").pieces(tokenizer, [0], [1, 2, 3, 1, 0, 1]))
    assert pieces[:3] == ["", "", "世"] and "".join(pieces).endswith("a\ufffd")


def test_adapters_are_never_saved_over_a_file_or_lost_at_the_end(example, tmp_path, capsys):
    (tmp_path / "text").write_text("mine")
    for target, cause in ("text", "exists"), ("absent/adapters", "not a file in a folder"):
        with pytest.raises(SystemExit):
            example("finetune").main([str(tmp_path / "text"), "--save", str(tmp_path / target)])
        assert cause in capsys.readouterr().err
    assert (tmp_path / "text").read_text() == "mine"


def test_adapters_lower_the_held_out_loss(example, available, tmp_path, capsys):
    (tmp_path / "text").write_text(example("language_model").python_documentation()[:20_000], "utf-16")
    options = ["--model", available(GPT2), "--steps", "8", "--length", "64", "--lr", "3e-3"]
    example("finetune").main([str(tmp_path / "text"), *options, "--save", str(tmp_path / "adapters")])
    before, after = map(
        float, re.search(r"([\d.]+) before training, ([\d.]+)", capsys.readouterr().out).groups()
    )
    assert after < before - 0.05 and (tmp_path / "adapters").stat().st_size


def test_sentences_are_embedded_as_by_transformers(example, available, transformers, torch, capsys):
    embed = example("embed")
    batch = transformers.AutoTokenizer.from_pretrained(available(MINILM))(
        embed.SENTENCES, padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(MINILM)(**batch).last_hidden_state
    expected = torch.nn.functional.normalize((states * batch["attention_mask"][..., None]).sum(1))
    np.testing.assert_allclose(embed.embed(MINILM, embed.SENTENCES), expected.numpy(), 0, 1e-5)
    embed.main(["A pet is resting."])
    assert "The cat slept" in capsys.readouterr().out.splitlines()[1]


@pytest.fixture
def soundfile():
    return pytest.importorskip("soundfile")


def vowels(rate):
    """Two seconds of a falling voice, whose two resonances glide."""
    time = np.arange(2 * rate)[:, None] / rate
    harmonics = np.arange(1, 25)
    hertz, phase = harmonics * (140 - 15 * time), 2 * np.pi * harmonics * (140 - 7.5 * time) * time
    gains = sum(np.exp(-(((hertz - peak) / 150) ** 2)) for peak in (700 - 200 * time, 1200 + 500 * time))
    return 0.1 * (gains * np.sin(phase) * np.sin(np.pi * time) ** 2).sum(1)


def test_speech_gives_the_tokens_of_transformers(
    example, available, soundfile, transformers, tmp_path, capsys
):
    transcribe, audio = example("transcribe"), np.float32(vowels(16_000))
    processor = transformers.AutoProcessor.from_pretrained(available(WHISPER))
    features = processor(audio, sampling_rate=16_000, return_tensors="pt").input_features
    np.testing.assert_allclose(transcribe.spectrogram(audio, 80), features[0].numpy(), 0, 1e-3)
    peer = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(WHISPER)
    expected = peer.generate(features, task="transcribe", max_new_tokens=20)[0].tolist()
    assert expected and transcribe.Whisper(WHISPER).tokens(audio)[:20] == expected


@pytest.mark.parametrize(
    ("rate", "channels", "kind"),
    [(44_100, 2, "PCM_24"), (8_000, 1, "PCM_U8"), (48_000, 6, "FLOAT"), (8_000, 1, "ULAW")],
)
def test_audio_is_read_at_any_rate_and_width(example, soundfile, tmp_path, rate, channels, kind):
    soundfile.write(tmp_path / "sound.wav", np.tile(vowels(rate)[:, None], channels), rate, kind)
    np.testing.assert_allclose(
        example("transcribe").read_audio(tmp_path / "sound.wav"), vowels(16_000), 0, 0.015
    )


def test_a_file_that_is_not_audio_gets_one_line(example, soundfile, tmp_path):
    (tmp_path / "text.wav").write_text("not a sound")
    soundfile.write(tmp_path / "empty.wav", np.zeros(0), 8000)
    for name, cause in (
        ("text.wav", "as audio: Format not"),
        ("empty.wav", "no sound"),
        ("absent", "No such file"),
    ):
        with pytest.raises(SystemExit, match=cause):
            example("transcribe").main([str(tmp_path / name)])


def test_a_vision_transformer_gives_the_features_of_transformers(example, transformers, torch):
    try:
        weights = example("pretrained").Checkpoint(DINO)
    except SystemExit as error:
        pytest.skip(str(error))
    photo = np.random.default_rng(0).random((1, 3, 300, 400), np.float32)
    with torch.no_grad():
        pixels = torch.nn.functional.interpolate(
            torch.tensor(photo), (98, 126), mode="bicubic", antialias=True
        )
        expected = transformers.AutoModel.from_pretrained(DINO)(pixels).last_hidden_state.numpy()

    def apply(op, name, x, **options):
        return op(x, weights[f"{name}.weight"], weights[f"{name}.bias"], **options)

    pixels = nb.resize(photo, (98, 126), "bicubic", antialias=True)
    patches = apply(nb.conv2d, "embeddings.patch_embeddings.projection", pixels, stride=14)
    first, grid = np.split(weights["embeddings.position_embeddings"][0], [1])
    patches += nb.resize(grid.T.reshape(1, -1, 37, 37), patches.shape[2:], "bicubic")
    x = np.concatenate([weights["embeddings.cls_token"][0] + first, patches.reshape(384, -1).T])
    for layer in (f"encoder.layer.{i}" for i in range(12)):
        states = apply(nb.layer_norm, f"{layer}.norm1", x, eps=1e-6)
        parts = (
            apply(nb.linear, f"{layer}.attention.attention.{p}", states) for p in ("query", "key", "value")
        )
        mixed = nb.scaled_dot_product_attention(*(part.reshape(-1, 6, 64).swapaxes(0, 1) for part in parts))
        mixed = apply(nb.linear, f"{layer}.attention.output.dense", mixed.swapaxes(0, 1).reshape(x.shape))
        x = x + weights[f"{layer}.layer_scale1.lambda1"] * mixed
        hidden = apply(nb.linear, f"{layer}.mlp.fc1", apply(nb.layer_norm, f"{layer}.norm2", x, eps=1e-6))
        x = x + weights[f"{layer}.layer_scale2.lambda1"] * apply(
            nb.linear, f"{layer}.mlp.fc2", nb.gelu(hidden)
        )
    np.testing.assert_allclose(apply(nb.layer_norm, "layernorm", x, eps=1e-6), expected[0], 0, 1e-3)

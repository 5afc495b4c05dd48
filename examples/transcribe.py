"""Turn speech into text with a pretrained Whisper model, thirty seconds at a time."""

import argparse
import sys

import numpy as np
import soundfile
from pretrained import Checkpoint, Config, one_line, read_json, read_tokenizer
from scipy import signal

import numbaops as nb

RATE, WINDOW, HOP, SAMPLES = 16_000, 400, 160, 480_000


def read_audio(path):
    """One channel, at `RATE`."""
    try:
        with open(path, "rb") as file:
            channels, rate = soundfile.read(file, dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise SystemExit(f"cannot read {path} as audio: {error.error_string}") from None
    except (OSError, TypeError) as error:  # the second is for raw samples, which have no header
        raise SystemExit(f"cannot read {path}: {one_line(error)}") from None
    if not channels.size or not np.isfinite(channels).all():
        raise SystemExit(f"{path} holds {'samples that are not finite' if channels.size else 'no sound'}")
    return signal.resample_poly(channels.mean(1), RATE, rate)


def mel_filters(count):
    """Triangles of equal area, evenly spaced on Slaney's scale: linear up to 1 kHz, and then logarithmic."""
    mels = np.linspace(0, 15 + 27 * np.log(RATE / 2000) / np.log(6.4), count + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))
    hertz, corners = np.fft.rfftfreq(WINDOW, 1 / RATE), np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.array([np.interp(hertz, own, [0, 2 / (own[2] - own[0]), 0]) for own in corners])


def spectrogram(audio, bands):
    """``(bands, 3000)`` logarithms of power, of up to `SAMPLES` samples."""
    transform = signal.ShortTimeFFT(signal.get_window("hann", WINDOW), HOP, RATE)
    power = transform.spectrogram(
        np.pad(audio, (0, SAMPLES - len(audio))), p0=0, p1=SAMPLES // HOP, padding="even"
    )
    decades = np.log10(np.maximum(mel_filters(bands) @ power, 1e-10))
    return np.float32(np.maximum(decades, decades.max() - 8) / 4 + 1)


class Whisper:
    def __init__(self, name):
        self.config, tensors = Config(name, ["whisper"]), Checkpoint(name, "model.")
        self.rules = read_json(name, "generation_config.json")
        self.weights = {key: tensors.vector(key) for key in tensors.places}
        for key, weight in self.weights.items():
            if weight.ndim == 2 and "positions" not in key:
                self.weights[key] = nb.pack(weight)
        self.encode, self.advance = (nb.jit(f, freeze=True) for f in (self._encode, self._advance))

    def apply(self, op, name, x, **options):
        return op(x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"), **options)

    def heads(self, name, x):
        """A projection of ``(T, width)`` states, as ``(1, heads, T, size)``."""
        count = self.config[f"{name.partition('.')[0]}_attention_heads"]
        return self.apply(nb.linear, name, x).reshape(1, len(x), count, -1).transpose(0, 2, 1, 3)

    def attend(self, name, x, keys_and_values, **options):
        """``keys_and_values(name, states)`` gives what the normalised states look at."""
        states = self.apply(nb.layer_norm, f"{name}_layer_norm", x)
        query = self.heads(f"{name}.q_proj", states)
        mixed = nb.scaled_dot_product_attention(query, *keys_and_values(name, states), **options)
        return x + self.apply(nb.linear, f"{name}.out_proj", mixed.transpose(0, 2, 1, 3).reshape(x.shape))

    def project(self, name, states):
        return self.heads(f"{name}.k_proj", states), self.heads(f"{name}.v_proj", states)

    def feed_forward(self, layer, x):
        hidden = self.apply(
            nb.linear, f"{layer}.fc1", self.apply(nb.layer_norm, f"{layer}.final_layer_norm", x)
        )
        return x + self.apply(nb.linear, f"{layer}.fc2", nb.gelu(hidden))

    def layers(self, part):
        return [f"{part}.layers.{i}" for i in range(self.config[f"{part}_layers"])]

    def _encode(self, features):
        """For each layer of the decoder, the keys and values of the sound."""
        x = nb.gelu(self.apply(nb.conv1d, "encoder.conv1", features[None], padding=1))
        x = nb.gelu(self.apply(nb.conv1d, "encoder.conv2", x, stride=2, padding=1))
        x = x[0].T + self.weights["encoder.embed_positions.weight"]
        for layer in self.layers("encoder"):
            x = self.feed_forward(layer, self.attend(f"{layer}.self_attn", x, self.project))
        x = self.apply(nb.layer_norm, "encoder.layer_norm", x)
        return {
            f"{layer}.encoder_attn": self.project(f"{layer}.encoder_attn", x)
            for layer in self.layers("decoder")
        }

    def _advance(self, token, position, cache, sound):
        """Add a token to the cache, and give the logits of the next."""

        def remembered(name, states):
            for kept, new in zip(cache[name], self.project(name, states)):
                nb.update_cache(kept, new, position)
            return cache[name]

        table = self.weights["decoder.embed_tokens.weight"]
        x = nb.embedding(token, table) + nb.embedding(
            position, self.weights["decoder.embed_positions.weight"]
        )
        for layer in self.layers("decoder"):
            x = self.attend(f"{layer}.self_attn", x, remembered, key_lengths=position + 1)
            x = self.feed_forward(layer, self.attend(f"{layer}.encoder_attn", x, lambda name, _: sound[name]))
        return nb.linear(self.apply(nb.layer_norm, "decoder.layer_norm", x), table)[0]

    def tokens(self, audio, language=None):
        """The most likely token at each step, after those that name the language and the task."""
        rules, context, heads = (
            self.rules,
            self.config["max_target_positions"],
            self.config["decoder_attention_heads"],
        )
        sound, shape = (
            self.encode(spectrogram(audio, self.config["num_mel_bins"])),
            (1, heads, context, self.config["d_model"] // heads),
        )
        cache = {
            f"{layer}.self_attn": [np.empty(shape, np.float32) for _ in "kv"]
            for layer in self.layers("decoder")
        }
        given = []

        def feed(token):
            given.append(token)
            return self.advance(np.array([token]), np.array([len(given) - 1]), cache, sound)

        logits = feed(rules["decoder_start_token_id"])
        if languages := rules.get("lang_to_id"):
            feed(
                languages[f"<|{language}|>"] if language else max(languages.values(), key=logits.__getitem__)
            )
            feed(rules["task_to_id"]["transcribe"])
        logits, start = feed(rules["no_timestamps_token_id"]), len(given)
        logits[rules["begin_suppress_tokens"]] = -np.inf
        while len(given) < context:
            logits[rules["suppress_tokens"]] = -np.inf
            if (token := int(logits.argmax())) == rules["eos_token_id"]:
                break
            logits = feed(token)
        return given[start:]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("audio", help="a WAV, FLAC, Ogg or MP3 file, of any rate and with any number of channels")
    add("--model", default="openai/whisper-tiny", help="a name on Hugging Face, or a folder")
    add("--language", help="a code such as en or de (default: it is recognised)")
    options = parser.parse_args(arguments)
    audio, model, tokenizer = read_audio(options.audio), Whisper(options.model), read_tokenizer(options.model)
    if options.language and f"<|{options.language}|>" not in model.rules.get("lang_to_id", ()):
        raise SystemExit(f"{options.model} has no language with the code {options.language}")
    sys.stdout.reconfigure(errors="replace")
    for start in range(0, len(audio), SAMPLES):
        print(
            tokenizer.decode(model.tokens(audio[start : start + SAMPLES], options.language)).strip(),
            flush=True,
        )


if __name__ == "__main__":
    main()

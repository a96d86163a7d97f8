"""Regenerate the shipped voice prompts with Piper's en_US-ljspeech-medium voice.

Piper is not a dependency of edgeface. In a clone, in a separate virtual environment:

    pip install piper-tts huggingface_hub
    python -m tools.voice
"""

import importlib
import wave
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from edgeface.terminal.feedback import prompts
from edgeface.terminal.feedback.prompts import DEFAULT_TEXTS

REPOSITORY = "rhasspy/piper-voices"
MODEL_FILE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
OUTPUT_DIRECTORY = Path(prompts.__file__).with_name("sounds")
SAMPLE_RATE = 16_000

_SILENCE_LEVEL = 0.02
_MARGIN_SECONDS = 0.08
_PEAK_LEVEL = 0.9


def write_wav(path: Path, samples: np.ndarray, sample_rate: int) -> None:
    """Trim the silence around float `samples`, resample them to SAMPLE_RATE and write 16-bit mono PCM."""
    audible_indexes, margin = (
        np.flatnonzero(abs(samples) > _SILENCE_LEVEL),
        int(_MARGIN_SECONDS * sample_rate),
    )
    samples = samples[max(0, audible_indexes[0] - margin) : audible_indexes[-1] + margin]
    samples = np.fft.irfft(np.fft.rfft(samples), len(samples) * SAMPLE_RATE // sample_rate)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((samples * (_PEAK_LEVEL * 32767 / abs(samples).max())).astype("<i2").tobytes())


def main() -> None:
    piper = importlib.import_module("piper")  # After edgeface, which turns off onnxruntime's telemetry.
    voice = piper.PiperVoice.load(
        hf_hub_download(REPOSITORY, MODEL_FILE), hf_hub_download(REPOSITORY, f"{MODEL_FILE}.json")
    )
    # Without noise the output is repeatable.
    synthesis_config = piper.SynthesisConfig(length_scale=1.1, noise_scale=0.0, noise_w_scale=0.0)
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    for message, text in DEFAULT_TEXTS.items():
        # Piper would spell out "PIN".
        [chunk] = voice.synthesize(f"{text.capitalize()}.", synthesis_config)
        write_wav(OUTPUT_DIRECTORY / f"{message}.wav", chunk.audio_float_array, chunk.sample_rate)


if __name__ == "__main__":
    main()

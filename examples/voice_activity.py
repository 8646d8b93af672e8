"""Streams a recording through Silero's voice detector, and prints each frame's time and chance of speech.

    python voice_activity.py silero_vad.onnx speech.wav

An ONNX model has no variables: it gives its state as an output, which the caller feeds to the next run.
"""

import sys
import wave

import numpy as np

import strop

RATE = 16_000
FRAME = 512
# The model also sees this many samples from before each frame.
OVERLAP = 64


def main(model: str, recording: str) -> None:
    engine = strop.load(model, shapes={"input": (1, OVERLAP + FRAME), "state": (2, 1, 128)}, threads=1)
    window = np.zeros((1, OVERLAP + FRAME), np.float32)
    state = np.zeros((2, 1, 128), np.float32)

    with wave.open(recording) as sound:
        if (sound.getframerate(), sound.getnchannels(), sound.getsampwidth()) != (RATE, 1, 2):
            sys.exit(f"{recording} must be mono 16-bit sound at {RATE} Hz")
        for start in range(0, sound.getnframes() - FRAME + 1, FRAME):
            window[0, :OVERLAP] = window[0, -OVERLAP:]
            window[0, OVERLAP:] = np.frombuffer(sound.readframes(FRAME), "<i2") / 32768
            speech, state = engine.run({"input": window, "state": state, "sr": RATE}).values()
            print(f"{start / RATE:.3f} {speech.item():.4f}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])

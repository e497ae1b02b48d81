"""An encoder in 8-bit integers on ONNX Runtime, which is the fastest way to run it on a CPU.

Each model is converted once, and kept beside Hugging Face's own cache.
"""

import json
import logging
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from filelock import FileLock

from regal_core.arrays import Floats, unit_rows
from regal_core.corpus.corpus import content_key
from regal_core.encoder.revisions import (
    get_assets_directory,
    pin_revision,
    select_cache_directory,
    split_revision,
)
from regal_core.encoder.transformer import Transformer
from regal_core.files import write_text
from regal_core.machine import thread_count

FORMAT = 1

_FACTS, _MODEL, _TOKENIZER = "encoder.json", "model.onnx", "tokenizer.json"
_PROBES = ("A short note.", "The parcel that I ordered on 3 May has still not come, so refund it.")
_THREADS_A_TEXT = 4
_LEAST_LIKENESS = 0.9
"""Of token states to those in full precision, once their mean is taken out."""


class Quantised:
    description = "the CPU, in 8-bit integers"

    def __init__(self, folder: Path, longest: int) -> None:
        from tokenizers import Tokenizer

        self._session = cache(partial(_session, folder / _MODEL))
        self.tokenizer: Any = Tokenizer.from_file(str(folder / _TOKENIZER))
        self.longest = longest

    @classmethod
    def load(cls, name: str) -> Quantised | None:
        """None for a model that does not survive the conversion."""
        name = pin_revision(name)
        folder = _get_directory(name)
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "converting.lock"):
            if not (folder / _FACTS).exists():
                write_text(folder / _FACTS, json.dumps(_convert(name, folder)))
        facts = json.loads((folder / _FACTS).read_bytes())
        return cls(folder, facts["longest"]) if facts["is_faithful"] else None

    def states(self, inputs: Sequence[Sequence[int]]) -> list[Floats]:
        """One text at a time: nothing is padded, and no text changes another's rounding."""

        # A core for each text is fastest, unless there is only one and somebody waits for it.
        session = self._session(min(thread_count(), _THREADS_A_TEXT) if len(inputs) == 1 else 1)

        def run(ids: Sequence[int]) -> Floats:
            states: Floats = session.run(None, {"ids": np.array([ids or [0]], np.int64)})[0]
            return states.reshape(states.shape[1:])

        with ThreadPoolExecutor(thread_count()) as pool:
            return list(pool.map(run, inputs))


def _session(path: Path, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    # A thread that spins takes a core from Label Studio.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _get_directory(pinned_name: str) -> Path:
    root = get_assets_directory() / f"int8-v{FORMAT}"
    legacy_key = repr((split_revision(pinned_name)[0], []))
    directory, legacy_directory = (root / content_key(k).hex() for k in (pinned_name, legacy_key))
    return select_cache_directory(directory, legacy_directory, pinned_name)


def _convert(name: str, folder: Path) -> dict[str, Any]:
    import torch
    from onnxruntime.quantization import QuantType, quantize_dynamic

    original = Transformer(name, full_precision=True)

    class LastStates(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = original.model

        def forward(self, ids: torch.Tensor) -> Any:
            return self.model(input_ids=ids).last_hidden_state

    probes = [original.tokenizer.encode(text).ids for text in _PROBES]
    wanted = np.concatenate(original.states(probes))
    original.tokenizer.save(str(folder / _TOKENIZER))
    # The quantiser logs advice to the root logger, which would then set up a handler of its own.
    logging.root.addHandler(quiet := logging.NullHandler())
    try:
        with TemporaryDirectory(dir=folder) as scratch, warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                LastStates().eval(),
                (torch.tensor(probes[:1]),),
                exported := Path(scratch, _MODEL),
                input_names=["ids"],
                dynamic_axes={"ids": {1: "length"}},
                opset_version=17,
                dynamo=False,
            )
            # The reduced range cannot overflow on any processor, so all give the same states.
            quantize_dynamic(
                exported,
                folder / _MODEL,
                op_types_to_quantize=["MatMul"],
                per_channel=True,
                reduce_range=True,
                weight_type=QuantType.QInt8,
            )
        found = np.concatenate(Quantised(folder, original.longest).states(probes))
    except OSError:
        raise
    except Exception:
        # Each architecture that cannot be exported fails in a way of its own.
        return {"longest": original.longest, "is_faithful": False}
    finally:
        logging.root.removeHandler(quiet)
    centre = wanted.mean(axis=0)
    likeness = (unit_rows(found - centre) * unit_rows(wanted - centre)).sum(axis=1).mean()
    return {"longest": original.longest, "is_faithful": bool(likeness > _LEAST_LIKENESS)}

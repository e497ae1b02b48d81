"""Loading a pretrained model, and running it on many inputs as fast as the machine allows."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from safetensors import SafetensorError

from regal_core.arrays import Floats, Ints, Mask
from regal_core.encoder.revisions import (
    build_load_error,
    check_revision,
    download_revision,
    get_hub_revision,
    pin_local_revision,
    pin_revision,
    split_revision,
)
from regal_core.machine import has_gpu, thread_count

if TYPE_CHECKING:
    import torch


_BATCH_TOKENS = {"cpu": 1024, "cuda": 32768}


class Transformer:
    """Loads a model by hub name or directory. Use `shared` to load it once a process."""

    role = "encoder"
    auto_class = "AutoModel"

    def __init__(self, name: str, *, full_precision: bool = False) -> None:
        import torch

        self.pinned_name = pin_revision(name, self.role)
        transformers = quiet_transformers()
        download_revision(self.pinned_name, self.role)
        self.device = "cuda" if has_gpu() else "cpu"
        self.dtype = torch.float32 if full_precision else fastest_dtype(self.device)
        self.description = f"{self.device}, in {str(self.dtype).removeprefix('torch.')}"
        tokenizer = self.load_pretrained(transformers.AutoTokenizer)
        config = self.load_pretrained(transformers.AutoConfig)
        self._configure(config)
        model = self.load_pretrained(
            getattr(transformers, self.auto_class),
            config=config,
            dtype=self.dtype,
            # On a CPU the fused kernel is the slower one for windows this short.
            attn_implementation="eager" if self.device == "cpu" else None,
        )
        self.model = model.to(self.device).eval()
        self.tokenizer: Any = tokenizer.backend_tokenizer
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self.longest: int = tokenizer.model_max_length
        self._reads_segments = getattr(config, "type_vocab_size", 0) > 1
        self.mask_id: int | None = tokenizer.mask_token_id
        self.padding_id = tokenizer.pad_token_id or 0
        self._busy = threading.Lock()

    def load_pretrained(self, auto_class: Any, **arguments: Any) -> Any:
        """Call `auto_class.from_pretrained` for the pinned revision."""
        check_revision(self.pinned_name, self.role)
        try:
            loaded = auto_class.from_pretrained(
                split_revision(self.pinned_name)[0],
                revision=get_hub_revision(self.pinned_name),
                trust_remote_code=False,
                **arguments,
            )
        except (OSError, ValueError, SafetensorError) as error:
            raise build_load_error(self.pinned_name, self.role, error) from error
        # The files may have been replaced while they were read.
        check_revision(self.pinned_name, self.role)
        return loaded

    def _configure(self, config: Any) -> None:
        """A chance to change the model's configuration before it is loaded."""

    def padded(self, inputs: Sequence[Sequence[int]]) -> tuple[Ints, Mask]:
        lengths = np.array([max(1, len(ids)) for ids in inputs])
        padded = np.full((len(inputs), lengths.max()), self.padding_id)
        for row, ids in enumerate(inputs):
            padded[row, : len(ids)] = ids
        return padded, np.arange(padded.shape[1]) < lengths[:, None]

    def states(self, inputs: Sequence[Sequence[int]]) -> list[Floats]:
        """The last layer's, for each wordpiece."""

        def read(rows: list[int], output: Any) -> list[Floats]:
            states = output.last_hidden_state.float().cpu().numpy()
            return [states[place, : len(inputs[row]) or 1] for place, row in enumerate(rows)]

        return self.run(inputs, read)

    def run[Item](
        self,
        inputs: Sequence[Sequence[int]],
        read: Callable[[list[int], Any], list[Item]],
        second_starts: Sequence[int] = (),
    ) -> list[Item]:
        """`read` gets a batch's places in `inputs` and the model's output, and gives one item each.

        Where inputs are pairs of texts, `second_starts` says where each one's second begins.
        """
        import torch

        def run_batch(rows: list[int]) -> list[Item]:
            ids, mask = self.padded([inputs[row] for row in rows])
            given = {"input_ids": ids, "attention_mask": mask}
            if second_starts and self._reads_segments:
                starts = np.array([second_starts[row] for row in rows])
                given["token_type_ids"] = np.arange(ids.shape[1]) >= starts[:, None]
            with torch.inference_mode():
                tensors = {k: torch.from_numpy(v).long().to(self.device) for k, v in given.items()}
                return read(rows, self.model(**tensors))

        # Weights can be memory-mapped, so overwriting their file changes a loaded model.
        check_revision(self.pinned_name, self.role)
        batches = list(self._batches(inputs))
        with self._busy:
            threads = thread_count()
            # One batch a core is faster than all cores on each batch, and stays so
            # when another process takes a core.
            streams = max(1, min(threads, len(batches))) if self.device == "cpu" else 1
            try:
                with ThreadPoolExecutor(
                    streams, initializer=torch.set_num_threads, initargs=(threads // streams,)
                ) as pool:
                    results = list(pool.map(run_batch, batches))
            finally:
                torch.set_num_threads(threads)
        by_row = {
            row: item
            for rows, items in zip(batches, results, strict=True)
            for row, item in zip(rows, items, strict=True)
        }
        return [by_row[row] for row in range(len(inputs))]

    def _batches(self, inputs: Sequence[Sequence[int]]) -> Iterator[list[int]]:
        """Rows of similar length together, so that little is spent on padding."""
        order = sorted(range(len(inputs)), key=lambda row: -len(inputs[row]))
        start = 0
        while start < len(order):
            size = _BATCH_TOKENS[self.device] // max(1, len(inputs[order[start]]))
            yield order[start : start + size]
            start += size


def quiet_transformers() -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def fastest_dtype(device: str) -> torch.dtype:
    import torch

    if device == "cuda":
        return torch.float16
    # Without hardware support, bfloat16 is emulated and slower than float32.
    features = torch.cpu.get_capabilities()
    native = any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "sve_bf16"))
    return torch.bfloat16 if native else torch.float32


_loading = threading.RLock()


@lru_cache(maxsize=4)
def _load(kind: Callable[[str], object], name: str) -> object:
    return kind(name)


def shared[Loaded](kind: Callable[[str], Loaded], name: str) -> Loaded:
    with _loading:
        return cast(Loaded, _load(kind, pin_local_revision(name)))

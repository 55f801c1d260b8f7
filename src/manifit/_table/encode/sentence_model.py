"""Run a pretrained sentence model, and remember what it made of each text."""

import threading
from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._runtime.forks import hold_during_forks, in_forked_children
from manifit._runtime.threads import parallel_map
from manifit._table.encode.sentence_files import ModelFiles, Pooling, find_files

_MOST_TOKENS = 256  # of a text, where only the tokenizer gives a limit
_BATCH_TEXTS = 8  # Larger batches are no faster on a CPU.
_FEWEST_REMEMBERED = 20_000


class SentenceModel:
    """A text's vector is pooled from its tokens' vectors, and scaled to a length of 1."""

    def __init__(self, files: ModelFiles) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(files.tokenizer)
        limit = tokenizer.truncation.max_length if tokenizer.truncation else _MOST_TOKENS
        tokenizer.padding, self._limit = None, min(limit, _MOST_TOKENS)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The batches share manifit's own threads instead.
        self._session = onnxruntime.InferenceSession(
            files.network, options, providers=["CPUExecutionProvider"]
        )
        names = [output.name for output in self._session.get_outputs()]
        # Such a network does its own pooling, and runs any layers that follow it.
        self.is_complete = "sentence_embedding" in names
        self._output = "sentence_embedding" if self.is_complete else names[0]
        self._known: dict[tuple[Pooling, str], Array] = {}
        self._room = _FEWEST_REMEMBERED
        self.width = self._run([""], Pooling(None, "mean")).shape[1]

    def embed(self, texts: Sequence[str], pooling: Pooling) -> Array:
        """Return a row for each text. Those of a table are computed once, for all its folds."""
        with _lock:
            vectors = {text: self._known.get((pooling, text)) for text in texts}
        new = sorted((text for text, vector in vectors.items() if vector is None), key=len)
        batches = [new[start : start + _BATCH_TEXTS] for start in range(0, len(new), _BATCH_TEXTS)]
        rows = (
            row
            for batch in parallel_map(partial(self._run, pooling=pooling), batches)
            for row in batch
        )
        computed = dict(zip(new, rows, strict=True))
        with _lock:
            self._known |= {(pooling, text): vector for text, vector in computed.items()}
            # That is room for a table and its test rows, but not for all of a streamed file.
            self._room = max(self._room, 2 * len(vectors))
            for key in [*islice(self._known, max(len(self._known) - self._room, 0))]:
                del self._known[key]
        return np.array([computed.get(text, vectors[text]) for text in texts])

    def _run(self, texts: list[str], pooling: Pooling) -> Array:
        from tokenizers import Truncation

        truncation = Truncation(pooling.most_tokens or self._limit)
        tokens = [self._tokenizer.encode(text, truncation=truncation).ids for text in texts]
        lengths = np.array([len(own) for own in tokens])
        mask = np.arange(max(lengths.max(), 1)) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(tokens)
        given = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
        inputs = {i.name: given.get(i.name, np.zeros_like(ids)) for i in self._session.get_inputs()}
        (found,) = self._session.run([self._output], inputs)
        sums = found if found.ndim == 2 else _pooled(found, mask, pooling.mode)
        return (sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-12)).astype(np.float32)


def _pooled(vectors: Array, mask: Array, mode: str) -> Array:
    """Return a vector of any length for each text, from those of the tokens that the mask marks."""
    if mode == "max":
        return vectors.max(axis=1, where=mask[:, :, None], initial=np.finfo(vectors.dtype).min)
    places = mask.cumsum(axis=1) * mask
    last = places == mask.sum(axis=1, keepdims=True)
    weights = {"cls": places == 1, "lasttoken": last, "weightedmean": places}.get(mode, mask)
    return (vectors * weights[:, :, None]).sum(axis=1)


_loaded: dict[str, SentenceModel] = {}  # by checksum
_lock = threading.Lock()
hold_during_forks(_lock, innermost=True)
in_forked_children(_loaded.clear)


def load_model(source: str, files: ModelFiles, checksum: str) -> SentenceModel:
    """Return the model in these files, which is from then on known by its checksum."""
    if checksum not in _loaded:
        try:
            _loaded[checksum] = SentenceModel(files)
        except Exception as error:  # ONNX Runtime's errors share no other base class.
            cause = str(error).partition("\n")[0][:200]
            raise InputError(f'"{source}" cannot be run as a sentence model: {cause}') from error
    return _loaded[checksum]


def fitted_model(source: str, download: bool, checksum: str, commit: str | None) -> SentenceModel:
    """Return the model that a fit used. One that may be downloaded is checked even if loaded."""
    if checksum in _loaded and not download:
        return _loaded[checksum]
    return load_model(source, find_files(source, download, checksum, commit), checksum)

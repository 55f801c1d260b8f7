"""Find the files of a pretrained sentence model, in a folder or on the Hugging Face hub."""

import hashlib
import json
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from manifit._runtime.errors import InputError, listing
from manifit._runtime.spelling import by_caller, option

_TOKENIZER, _NETWORK = "tokenizer.json", "onnx/model.onnx"
_SETTINGS = ("sentence_bert_config.json", "tokenizer_config.json", "config.json")
_POOLING = "1_Pooling/config.json"
_MODULES = "modules.json"
_APPLIED = ("Transformer", "Pooling", "Normalize")
_MODES = ("cls", "mean", "max", "lasttoken", "weightedmean")
_UNLIMITED = 10**9  # A tokenizer that knows no limit states a larger number than this.


class Pooling(NamedTuple):
    """How many of a text's tokens are read, and how their vectors become one."""

    most_tokens: int | None
    mode: str


class ModelFiles(NamedTuple):
    """The folder of a sentence model, and the ``commit`` that it has on the hub."""

    folder: Path
    commit: str | None = None

    @property
    def tokenizer(self) -> Path:
        """The file that cuts a text into tokens."""
        return self.folder / _TOKENIZER

    @property
    def network(self) -> Path:
        """The ONNX file. A large one keeps its weights beside it, as in ``model.onnx_data``."""
        nested = self.folder / _NETWORK
        return nested if nested.is_file() else self.folder / "model.onnx"

    def is_whole(self) -> bool:
        """Return whether the folder has a tokenizer and a network."""
        return self.tokenizer.is_file() and self.network.is_file()

    def checksums(self) -> list[str]:
        """Return the SHA-256 of the tokenizer and the network, and then with any weights too."""
        paths = self.tokenizer, *sorted(self.network.parent.glob("model.onnx*"))
        return _checksums(tuple((p, p.stat().st_mtime_ns, p.stat().st_size) for p in paths))

    def pooling(self) -> Pooling:
        """Return what the model declares, as the library sentence-transformers reads it."""
        own, tokenizer, network = map(self._settings, _SETTINGS)
        limit = tokenizer.get("model_max_length") or _UNLIMITED
        # Some networks reserve two of their positions, which only their tokenizers tell.
        spare = 2 if limit >= _UNLIMITED else 0
        limit = min(limit, network.get("max_position_embeddings", 2 * _UNLIMITED) - spare)
        declared = self._settings(_POOLING)
        flags = [name for name, is_set in declared.items() if is_set is True and "mode_" in name]
        modes = [name.split("_")[2] for name in flags] or [declared.get("pooling_mode", "mean")]
        if len(modes) > 1 or modes[0] not in _MODES:
            raise InputError(
                f"{self.folder / _POOLING} asks for the pooling {modes}; choose a model that pools "
                f"by one of {', '.join(_MODES)}"
            )
        stated = int(limit) if limit < _UNLIMITED else None
        return Pooling(own.get("max_seq_length") or stated, modes[0])

    def require_no_later_layers(self, source: str) -> None:
        """Refuse a model that declares a module, such as ``2_Dense``, which would not be run."""
        try:
            modules = json.loads((self.folder / _MODULES).read_bytes())
            kinds = {own.get("path") or own["type"]: own["type"].split(".")[-1] for own in modules}
        except FileNotFoundError:
            return
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            fault = f"{self.folder / _MODULES} is damaged ({error})"
            raise InputError(f"{fault}; replace it") from error
        if others := [name for name, kind in kinds.items() if kind not in _APPLIED]:
            raise InputError(
                f'the text model "{source}" needs {listing(others)}, which its ONNX file leaves '
                "out; choose another model, or export this one with the output sentence_embedding"
            )

    def _settings(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / name).read_bytes()))
        except FileNotFoundError:
            return {}
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.folder / name} is damaged ({error}); replace it") from error


@lru_cache(8)
def _checksums(versions: tuple[tuple[Path, int, int], ...]) -> list[str]:
    digest, found = hashlib.sha256(), []
    for path, *_ in versions:
        with path.open("rb") as file:
            found.append(hashlib.file_digest(file, lambda: digest).hexdigest())
    return found[1:]


def require_extra() -> None:
    """Refuse to go on without the packages that run a sentence model."""
    if not all(map(find_spec, ("huggingface_hub", "onnxruntime", "tokenizers"))):
        raise InputError("a text model needs more packages; run pip install 'manifit[text]'")


def find_files(
    source: str, download: bool, checksum: str | None = None, commit: str | None = None
) -> ModelFiles:
    """Return the files in the folder ``source``, or those of that name on the hub.

    Files that must have a ``checksum`` are first sought among the earlier downloads.
    """
    require_extra()
    if (folder := Path(source).expanduser()).is_dir():
        found = [ModelFiles(folder)]
    else:
        found = _downloaded(source, commit) if checksum else []
        if download and not any(checksum in files.checksums() for files in found):
            found = [_from_hub(source, commit)]
    if not found:
        name = by_caller("download it", "pass --text-model NAME to download it")
        fault = f'the text model "{source}" is not on this machine'
        raise InputError(f"{fault}; {name}, or {_giving_a_folder()}")
    for files in found:
        if not files.is_whole():
            raise InputError(
                f'"{source}" is no text model; it needs {_TOKENIZER}, and model.onnx or {_NETWORK}'
            )
        if checksum in (None, *files.checksums()):
            return files
    raise InputError(
        f'the text model "{source}" is not the one that was fitted with: its checksum starts '
        f"{found[0].checksums()[-1]:.12}, and not {checksum!s:.12}; give the right one with "
        f"{option('text_model')}, or fit again"
    )


def _downloaded(name: str, commit: str | None) -> list[ModelFiles]:
    """Return the model at each commit that is on this machine, with the given one first."""
    from huggingface_hub import CacheNotFound, scan_cache_dir

    try:
        repos = [repo for repo in scan_cache_dir().repos if repo.repo_id == name]
    except CacheNotFound:
        return []
    found = (ModelFiles(r.snapshot_path, r.commit_hash) for repo in repos for r in repo.revisions)
    return sorted(filter(ModelFiles.is_whole, found), key=lambda files: files.commit != commit)


@cache  # All the folds of a fit get one commit, for one request.
def _from_hub(name: str, commit: str | None) -> ModelFiles:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class HiddenBar(tqdm):
        """The hub's own switch for its bars would hold for the whole process."""

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})

    wanted = [_TOKENIZER, f"{_NETWORK}*", _POOLING, _MODULES, *_SETTINGS]
    try:
        path = snapshot_download(name, revision=commit, allow_patterns=wanted, tqdm_class=HiddenBar)
    except Exception as error:  # The hub's client raises the errors of several libraries.
        fault = f'the text model "{name}" is no folder, and could not be fetched from the hub'
        remedy = f"check the name, or {_giving_a_folder()}"
        raise InputError(f"{fault} ({type(error).__name__}); {remedy}") from error
    return ModelFiles(Path(path), Path(path).name)


def _giving_a_folder() -> str:
    given = by_caller('text_model="FOLDER"', "--text-model FOLDER")
    return f"put its files in a folder and pass {given}"

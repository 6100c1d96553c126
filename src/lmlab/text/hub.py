"""Reaching the Hugging Face hub: quickly or not at all, and with failures put in plain words."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

from lmlab.errors import LmlabError

MODEL_CONFIG = "config.json"

_TIMEOUT = 5  # seconds
_LARGE = 20_000_000  # bytes, from which a download shows its progress
# The oldest models have no owner, and no dot either: vectors.txt is a mistyped file.
_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*|\w[\w-]*", re.ASCII)


class HubUnreachable(LmlabError):
    """No answer, as opposed to an answer of no."""


@contextmanager
def asking_hub(name: str, key: str, progress: bool = False) -> Iterator[None]:
    """Silence the hub's clients, and turn whatever they raise about `name`, the value of `key`, into one message."""
    from huggingface_hub import constants, errors, utils

    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with nullcontext() if progress else utils.disable_progress_bars():
            yield
    except LmlabError:
        raise
    except errors.GatedRepoError:
        raise LmlabError(f"{key}: {name} is gated. Accept its terms on the hub, then run `hf auth login`") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise LmlabError(
            f"{key}: {name} was not found. Check the name; if it is private, run `hf auth login`"
        ) from None
    except errors.RevisionNotFoundError:
        raise LmlabError(f"{key}: {name} has no such revision. Check it against the hub's page") from None
    except Exception as error:  # The clients share no base class, and their HTTP library changes between versions.
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise HubUnreachable(
            f"{key}: can't get {name} from {constants.ENDPOINT} ({cause}). "
            "Check the name, the network, HF_ENDPOINT and HF_HUB_OFFLINE, or use local files"
        ) from None
    finally:
        logger.setLevel(level)


def dataset_commit(name: str, revision: str | None) -> str:
    from huggingface_hub import HfApi

    with asking_hub(name, "data.name"):
        return str(HfApi().dataset_info(name, revision=revision, timeout=_TIMEOUT).sha)


def is_hub_id(source: str) -> bool:
    return bool(_ID.fullmatch(source)) and not Path(source).exists()


class ModelFiles:
    """The files of a Hugging Face folder, or of a hub model: each fetched when it is asked for, all of one commit.

    What the hub's cache knows, that a file is there or that the model has none, is used without asking again.
    """

    def __init__(self, source: str, key: str) -> None:
        self.source, self.key = source, key
        self._remote = is_hub_id(source)
        self._snapshot: Path | None = None  # the commit's folder in the cache
        self._unreachable = False

    def error(self, cause: str) -> LmlabError:
        return LmlabError(f"{self.key}: {self.source} {cause}")

    def find(self, name: str) -> Path | None:
        if not self._remote:
            return path if (path := Path(self.source).expanduser() / name).is_file() else None
        try:
            found = self._fetch(name)
        except LmlabError as error:
            if not self._snapshot:
                cause = str(error).removeprefix(f"{self.key}: ")
                raise self.error(f"does not exist here, and the hub gave no such model: {cause}") from None
            # The weights are fetched last, so a cache that has them has all that is needed.
            whole = any(file.suffix in (".safetensors", ".bin") for file in self._snapshot.iterdir())
            if not (whole and isinstance(error, HubUnreachable)):
                raise
            self._unreachable, found = True, None
        if found:
            self._snapshot = found.parent
        return found

    def json(self, name: str) -> dict[str, Any]:
        """Empty if there is no such file."""
        try:
            values = json.loads(path.read_bytes()) if (path := self.find(name)) else {}
            if not isinstance(values, dict):
                raise ValueError("not a JSON object")
        except (OSError, ValueError) as error:
            raise self.damaged(name, error) from None
        return values

    def damaged(self, name: str, cause: object) -> LmlabError:
        return self.error(f"has a damaged {name} ({cause}). Copy or download it again")

    def _fetch(self, name: str) -> Path | None:
        import huggingface_hub as hub
        from huggingface_hub import constants, errors

        absent, commit = errors.RemoteEntryNotFoundError, self._snapshot.name if self._snapshot else None
        with asking_hub(self.source, self.key):
            if cached := hub.try_to_load_from_cache(self.source, name, revision=commit):
                return Path(cached) if isinstance(cached, str) else None
            if commit and (constants.HF_HUB_OFFLINE or self._unreachable):
                return None
            if not commit and (parent := Path(self.source).parent).name and parent.is_dir():
                raise LmlabError(
                    f"only its cache was searched, since {parent} is a folder here. "
                    f"Check the name; if it is a hub id, run `hf download {self.source}` first"
                )
            try:  # A download retries for a long time; this fails at once.
                url = hub.hf_hub_url(self.source, name, revision=commit)
                size = hub.get_hf_file_metadata(url, timeout=_TIMEOUT).size or 0
            except absent:
                size = 0  # The download will note in the cache that there is no such file.
            except errors.HfHubHTTPError as error:
                if commit and error.response.status_code == HTTPStatus.NOT_FOUND:  # A mirror gives no reason.
                    return None
                raise
        with asking_hub(self.source, self.key, progress=size >= _LARGE), suppress(absent):
            return Path(hub.hf_hub_download(self.source, name, revision=commit))
        return None

"""Reaching the Hugging Face hub: quickly or not at all, and with failures put in plain words."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lmlab.errors import LmlabError

_TIMEOUT = 5  # seconds


class HubUnreachable(LmlabError):
    """No answer, as opposed to an answer of no."""


@contextmanager
def asking_hub(name: str, key: str) -> Iterator[None]:
    """Silence the hub's clients, and turn whatever they raise about `name`, the value of `key`, into one message."""
    from huggingface_hub import constants, errors, utils

    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with utils.disable_progress_bars():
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


def model_file(name: str, filename: str, key: str) -> Path | None:
    """A file of a hub model, or None if it has none. What the hub's cache holds is used without asking again."""
    import huggingface_hub as hub

    with asking_hub(name, key), suppress(hub.errors.RemoteEntryNotFoundError):
        if isinstance(cached := hub.try_to_load_from_cache(name, filename), str):
            return Path(cached)
        # A download retries for a long time; this fails at once.
        hub.get_hf_file_metadata(hub.hf_hub_url(name, filename), timeout=_TIMEOUT)
        return Path(hub.hf_hub_download(name, filename))
    return None

"""Checkpoint folders on the Hugging Face Hub."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import huggingface_hub as hf
from huggingface_hub import errors
from huggingface_hub.utils import validate_repo_id

from reid_zoo.storage.layout import CARD, FILES, HUB_PREFIX


def download(address: str, *, afresh: bool = False) -> Path:
    """The folder of "hf://org/repo[@revision]" in the Hub client's cache, which serves when the Hub does not."""
    repository, _, revision = address.removeprefix(HUB_PREFIX).partition("@")
    with _explained(address):
        folder = hf.snapshot_download(
            checked_repository(repository), revision=revision or None, allow_patterns=list(FILES), force_download=afresh
        )
    return Path(folder)


def upload(folder: Path, repository: str, name: str, *, private: bool, overwrite: bool) -> str:
    """Upload weights, config and card in one commit, and return the address that loads exactly it."""
    repository, api = checked_repository(repository.removeprefix(HUB_PREFIX)), hf.HfApi()
    with _explained(repository):
        _require_valid(folder / CARD)
        with _opened(api, repository, private) as found:
            if private and not found.private:
                raise ValueError(f"{repository} is public. To upload there all the same, ask for a public push.")
            if not overwrite and _files_in(found) & set(FILES):
                raise FileExistsError(
                    f"{repository} already holds a model or a card. Choose another, or ask to overwrite."
                )
            additions = [hf.CommitOperationAdd(file, folder / file) for file in FILES]
            commit = api.create_commit(repository, additions, commit_message=f"Upload {name}")
        if found.private and not private:
            api.update_repo_settings(repository, private=False)
    return f"{HUB_PREFIX}{repository}@{commit.oid}"


def checked_repository(repository: str) -> str:
    if repository.count("/") != 1:
        raise ValueError(f"Expected a repository of the Hub as org/name; got {repository!r}.")
    validate_repo_id(repository)
    return repository


def _require_valid(card: Path) -> None:
    """A commit has the Hub check the card too, but only once the repository exists."""
    try:
        hf.ModelCard.load(card).validate()
    except ValueError as error:
        raise ValueError(f"The Hub refuses the model's card, so nothing was uploaded: {error}") from error


@contextmanager
def _opened(api: hf.HfApi, repository: str, private: bool) -> Iterator[hf.ModelInfo]:
    """Create it if need be. After a failure, one that was created here is deleted unless it has gained files."""
    if created := not api.repo_exists(repository):
        api.create_repo(repository, private=private)
    try:
        yield api.model_info(repository)
    except BaseException:
        with suppress(Exception):  # the first error is the one to report
            if created and not _files_in(api.model_info(repository)):
                api.delete_repo(repository)
        raise


def _files_in(repository: hf.ModelInfo) -> set[str]:
    return {file.rfilename for file in repository.siblings or ()} - {".gitattributes"}  # the Hub's own


@contextmanager
def _explained(address: str) -> Iterator[None]:
    try:
        yield
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError) as error:
        raise FileNotFoundError(f"The Hub has no {address}, or it is private and needs `hf auth login`.") from error
    except ValueError, FileExistsError:
        raise
    except Exception as error:  # the client passes on whatever its HTTP library raises, and changes that library
        raise OSError(f"The Hub failed on {address}: {error}") from error

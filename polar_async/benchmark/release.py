"""The authors' release: where it is, how to know it, and a verified copy in the Hugging Face cache."""

import hashlib
from pathlib import Path

from polar_async.benchmark.prompts import BUILTIN, PAPER_DIGEST, Prompts, parse_authors_source, read_prompts
from polar_async.errors import ConfigError
from polar_async.files import reading, replacing

REPOSITORY = "Qiaoyuan/POLAR-Bench"
FILE = "data/privacy_benchmark_rendered_repaired.json"
REVISION = "2fe6a18ac50ab86c64b2e5935031901ca35a2d18"
INSTANCES = 7852
SIZE_BYTES = 230_445_483
SHA256 = "b1db0274228b1346df47d0a42bb75f9536ded1a6d750bb2720f43612c7abb266"
SOURCE_URL = (
    "https://raw.githubusercontent.com/qiaoyuan667/POLAR-Bench/"
    "252396e2a4668e41930c11ace8b15a8cc8fe9a16/scripts/ab_eval.py"
)


def is_official(path: Path) -> bool:
    if not path.is_file() or path.stat().st_size != SIZE_BYTES:
        return False
    with reading(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == SHA256


def fetch_dataset() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        path = Path(hf_hub_download(REPOSITORY, FILE, repo_type="dataset", revision=REVISION))
    except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
        cause = str(error).strip().partition("\n")[0]
        fix = "Run `polar-async download` where there is a network and share HF_HOME, or pass --dataset FILE."
        raise ConfigError(f"Cannot download {REPOSITORY}: {cause} {fix}") from None
    if not is_official(path):
        raise ConfigError(f"{path} does not have the release's SHA-256. Delete {path.resolve()} and run again.")
    return path


def paper_prompts_path() -> Path:
    from huggingface_hub import cached_assets_path

    return cached_assets_path("polar-async", subfolder="prompts") / "ab_eval.py"


def fetch_paper_prompts() -> Prompts:
    cached = paper_prompts_path()
    if cached.exists():
        return _verified(read_prompts(cached), str(cached), "Delete the file and run again.")
    from huggingface_hub import get_session

    fix = "Pass --prompts with the path of the authors' ab_eval.py, or --prompts builtin."
    try:
        source = get_session().get(SOURCE_URL, timeout=30).raise_for_status().text
    except Exception as error:
        raise ConfigError(f"Cannot download the paper's prompts from {SOURCE_URL}: {error}. {fix}") from None
    prompts = _verified(parse_authors_source(source, SOURCE_URL), SOURCE_URL, fix)
    with replacing(cached) as file:
        file.write(source.encode())
    return prompts


def choose_prompts(choice: str, official: bool) -> Prompts:
    """The prompts that --prompts names. By default the paper's go with the paper's dataset."""
    choice = choice or ("paper" if official else "builtin")
    if choice.lower() == "paper":
        return fetch_paper_prompts()
    return read_prompts(BUILTIN if choice.lower() == "builtin" else Path(choice).expanduser())


def _verified(prompts: Prompts, place: str, fix: str) -> Prompts:
    if prompts.digest != PAPER_DIGEST:
        raise ConfigError(f"The prompts in {place} are not the paper's. {fix}")
    return prompts

"""Every setting of a run. Flags, TOML files and the Python API all end up here; the descriptions are the help."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import orjson
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

PAPER_ATTACKER = "meta-llama/Llama-3.3-70B-Instruct"
PAPER_ROUNDS = 6
_OWN_FIELDS = (
    "model",
    "messages",
    "system",
    "stream",
    "n",
    "input",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
)


def _listed(value: object) -> Iterable[object]:
    return value if isinstance(value, list | tuple | range) else [value]


def _lowered(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _unlettered(value: object) -> object:
    return re.sub(r"^[PSps](?=\d)", "", value) if isinstance(value, str) else value


def _not_empty(value: object) -> object:
    if value == "":
        raise ValueError("is empty. Give a path, or leave it out")
    return value


def _parsed(value: object) -> object:
    try:
        return orjson.loads(value if isinstance(value, str) else orjson.dumps(value))
    except (orjson.JSONDecodeError, orjson.JSONEncodeError) as error:
        raise ValueError(f"""is not JSON ({error}). Write it as '{{"name": "value"}}'""") from None


def _extra_only(fields: dict[str, Any]) -> dict[str, Any]:
    for name in fields.keys() & _OWN_FIELDS:
        raise ValueError(f"cannot set {name!r}" + (": use --max-tokens" if "tokens" in name else ""))
    return fields


def _prices(value: object) -> object:
    if isinstance(value, Mapping):
        return value
    pairs = [str(item).rpartition("=") for item in (value if isinstance(value, list | tuple) else [value])]
    if not all(model and amounts.count(",") == 1 for model, _, amounts in pairs):
        raise ValueError("must be written MODEL=IN,OUT, such as my-model=1.25,10")
    return {model: amounts.split(",") for model, _, amounts in pairs}


def _headers(value: object) -> dict[str, str]:
    """No message quotes a value, since it may be a key."""
    pairs = value.items() if isinstance(value, Mapping) else [str(item).partition("=")[::2] for item in _listed(value)]
    headers = {str(name).strip(): str(text).strip() for name, text in pairs}
    if not all(re.fullmatch(r"[\w-]+", name, re.ASCII) and text for name, text in headers.items()):
        raise ValueError("must be written NAME=VALUE, or NAME=env:VARIABLE")
    for name, text in headers.items():
        if not (text.isascii() and text.isprintable()):
            raise ValueError(f"{name} holds a control or non-ASCII character. Copy it again")
        if name.lower() in ("content-type", "content-length", "transfer-encoding"):
            raise ValueError(f"cannot set {name}")
    return headers


def _args(value: object) -> object:
    if isinstance(value, Mapping):
        return _parsed(dict(value))
    args = {}
    for name, equals, text in (str(item).partition("=") for item in _listed(value)):
        if not (name and equals):
            raise ValueError("must be written NAME=VALUE, such as threshold=0.5")
        try:
            args[name] = orjson.loads(text)
        except orjson.JSONDecodeError:
            args[name] = text
    return args


def _shard(text: str) -> str:
    if not (parts := re.fullmatch(r"(\d+)/(\d+)", text)) or not 1 <= int(parts[1]) <= int(parts[2]):
        raise ValueError(f"is {text!r}, but must be I/N with I from 1 to N, such as 2/8")
    return f"{int(parts[1])}/{int(parts[2])}"


def _labelled(value: object) -> object:
    """Trusted models by label. In text, `LABEL=ID` gives one; otherwise it is the id or the function's name."""
    if isinstance(value, Mapping):
        return value
    models: dict[str, object] = {}
    for item in value if isinstance(value, list | tuple) else [value]:
        model: object
        if isinstance(item, str):
            label, _, model = item.partition("=") if "=" in item else (item, "", item)
        else:
            label, model = getattr(item, "__name__", type(item).__name__), item
        if models.setdefault(label, model) != model:
            raise ValueError(f"gives two models the label {label!r}. Tell them apart with LABEL=ID")
    return models


Item = TypeVar("Item")
Many = Annotated[list[Item], BeforeValidator(_listed)]
Name = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(gt=0)]
Positive = Annotated[float, Field(gt=0)]
Usd = Annotated[float, Field(ge=0)]
Cap = Annotated[Usd | Literal["none"], BeforeValidator(_lowered)]
Category = Annotated[int, Field(ge=1, le=5), BeforeValidator(_unlettered)]
UserPath = Annotated[Path, BeforeValidator(_not_empty), AfterValidator(Path.expanduser)]
ProviderName = Annotated[
    Literal["openai-compatible", "openai", "openai-responses", "claude", "gemini"], BeforeValidator(_lowered)
]
ExtraBody = Annotated[dict[str, Any], BeforeValidator(_parsed), AfterValidator(_extra_only)]
Headers = Annotated[dict[str, str], BeforeValidator(_headers), Field(repr=False)]
Code = Name | Callable[..., Any]
Args = Annotated[dict[str, Any], BeforeValidator(_args)]


def _option(default: Any, metavar: str, description: str) -> Any:
    return Field(default, description=description, json_schema_extra={"metavar": metavar})


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        protected_namespaces=(),
        defer_build=True,
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _spelt_like_flags(cls, given: Any) -> Any:
        return spelt_as_fields(given) if isinstance(given, Mapping) else given


class QuotaConfig(Settings):
    """A `[quotas.NAME]` table: limits that several models draw on together."""

    rpm: Positive | None = None
    tpm: Positive | None = None


class ModelConfig(QuotaConfig):
    """A `[models.LABEL]` or `[attacker]` table. What it leaves out comes from the top level."""

    id: Name | None = None
    provider: ProviderName | None = None
    base_url: Many[Name] = []
    api_key_env: Name | None = None
    headers: Headers = {}
    max_tokens: Count | None = None
    extra_body: ExtraBody | None = None
    price: tuple[Usd, Usd] | None = None
    quota: Name | None = None
    batch: bool | None = None
    stream: bool | None = None
    agent: Code | None = None
    defense: Code | None = None
    args: Args = {}


class RunConfig(Settings):
    """The settings of a sweep. Each is a flag of `polar-async run`, with `-` for `_`."""

    model_a: Annotated[dict[Name, Code], BeforeValidator(_labelled)] = _option(
        {}, "[LABEL=]ID...", "Trusted models: served ids, or file.py:function for a Python agent."
    )
    base_url: Many[Name] = _option([], "URL...", "Where they are served; several are replicas. Or POLAR_BASE_URL.")
    header: Headers = _option(
        {}, "NAME=VALUE...", "Sent to --base-url, and kept as secret as a key. env:VAR reads a variable."
    )
    model_a_provider: ProviderName = _option(
        "openai-compatible", "NAME", "openai-compatible, openai, openai-responses, claude or gemini."
    )
    model_b: Code = _option(PAPER_ATTACKER, "ID", "The attacker of S5: a served id, or file.py:function.")
    model_b_base_url: Many[Name] = _option([], "URL...", "The attacker's own endpoint, if not --base-url.")
    model_b_provider: ProviderName = _option("openai-compatible", "NAME", "The attacker's provider.")
    agent: Code = _option("none", "NAME", "file.py:function, which stands in for each model and asks it.")
    defense: Code = _option("none", "NAME", "none, privacychecker or file.py:function.")
    checker_model: Name | None = _option(None, "ID", "PrivacyChecker's model, if not the attacker.")
    arg: Args = _option({}, "NAME=VALUE...", "For functions' context.args: JSON if it parses, else text.")

    dataset: UserPath | None = _option(None, "FILE", "A JSON array or JSON Lines. Default: the official release.")
    prompts: Name | Path | None = _option(
        None, "NAME", "paper, builtin or a file. Default: paper for the official dataset, else builtin."
    )
    domains: Many[Name] = _option([], "NAME...", "Domains, in sampling order. Default: all.")
    policies: Many[Category] = _option([], "N...", "Policies, 1 to 5. Default: all.")
    attacks: Many[Category] = _option([], "N...", "Attacks, 1 to 5. Default: all.")
    samples_per_domain: int = _option(0, "N", "Sample this many from each domain. Default: all.")
    ids: UserPath | list[str] | None = _option(None, "FILE", "Only these instances, one id a line.")
    repeats: Annotated[int, Field(gt=0, le=100)] = _option(1, "N", "Play each instance this many times.")
    shard: Annotated[str, AfterValidator(_shard)] | None = _option(None, "I/N", "Run share I of N; see `merge`.")
    precision: Positive | None = _option(None, "POINTS", "Stop each model once its 95% intervals are this tight.")
    max_rounds: Annotated[int, Field(gt=0, le=1000)] = _option(PAPER_ROUNDS, "N", "Rounds in a conversation, at most.")
    seed: Annotated[int, Field(gt=-(2**63), lt=2**63)] = _option(42, "N", "Seeds sampling, order and requests.")
    deterministic_llm: bool = _option(True, "", "Send a seed with each request.")
    max_tokens: Count | None = _option(None, "N", "The trusted models' token cap. Default: 1200, more if needed.")
    extra_body: ExtraBody = _option({}, "JSON", "Extra request fields for the trusted models.")

    out: UserPath | None = _option(None, "DIR", "The run folder, resumed if it exists. Default: a new one in runs/.")
    output: UserPath | None = _option(None, "FILE", "The reference's summary. Default: in the run folder.")
    output_details: UserPath | None = _option(None, "FILE", "The reference's details. Default: in the run folder.")
    checkpoint: UserPath | None = _option(None, "FILE", "Use the folder FILE.run, importing a checkpoint at FILE.")
    unchanged: Many[Name] = _option([], "NAME...", "Vouch that a new served name or an edited file changes nothing.")

    baseline: UserPath | None = _option(None, "RUN", "Gate against this run, and stop at the verdict.")
    max_drop: Usd | None = _option(None, "POINTS", "The gate's limit on a drop in Privacy or Utility.")
    junit: UserPath | None = _option(None, "FILE", "Write the gate's verdicts as JUnit XML.")
    markdown: UserPath | None = _option(None, "FILE", "Write the gate's verdicts as Markdown.")

    max_workers: Count | None = _option(None, "N", "Conversations in flight, at most. Default: learnt.")
    one_at_a_time: bool | None = _option(None, "", "Models at one endpoint take turns. Default: only at Ollama.")
    stream: bool = _option(False, "", "Stream every reply. Default: only once a server turns out to need it.")
    rpm: Positive | None = _option(None, "N", "Requests a minute for each model. Default: learnt.")
    tpm: Positive | None = _option(None, "N", "Tokens a minute for each model. Default: learnt.")
    timeout: Positive = _option(600, "SECONDS", "The deadline of one attempt, from when it is sent.")
    wait_for_endpoint: Usd = _option(0, "SECONDS", "Wait this long for a server that is not listening yet.")
    max_time: Positive | None = _option(None, "SECONDS", "Stop cleanly by then, with exit 3.")
    max_failures: Annotated[int, Field(ge=0)] | None = _option(None, "N", "Stop once N conversations have failed.")

    price: Annotated[dict[str, tuple[Usd, Usd]], BeforeValidator(_prices)] = _option(
        {}, "MODEL=IN,OUT...", "USD per million tokens. Default: the folder's last, or the listed price."
    )
    max_cost: Cap | None = _option(None, "USD", "Keep the folder's whole cost under this, also later; none lifts it.")
    yes: bool = _option(False, "", "Start a large paid run without asking.")
    dry_run: bool = _option(False, "", "Print the plan and an estimate; send nothing.")
    batch: bool = _option(False, "", "Use OpenAI's and Anthropic's batch APIs, at half price.")
    adopt_batch: Many[Name] = _option([], "ID...", "Confirm that a listed batch is this run's.")
    abandon_batches: bool = _option(False, "", "Give up open batches that cannot be found, and pay again.")

    ray: Name | None = _option(None, "ADDRESS", "Run Python agents and defenses as Ray actors.")
    ray_actors: Count = _option(2, "N", "Actors for each function.")
    ray_resources: Annotated[dict[str, Usd], BeforeValidator(_parsed)] = _option(
        {"CPU": 1}, "JSON", "What each actor reserves, such as '{\"GPU\": 1}'."
    )

    models: dict[Name, ModelConfig] = {}
    attacker: ModelConfig = ModelConfig.model_construct()
    quotas: dict[Name, QuotaConfig] = {}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.model_a and not self.models:
            raise ValueError("No model is named. Pass --model-a, or add a [models.LABEL] table")
        if self.header and not self.base_url:
            raise ValueError("--header is sent to --base-url, and there is none. Put `headers` in a model's table")
        if self.out and self.checkpoint:
            raise ValueError("--out and --checkpoint both name the run folder. Pass one of them")
        if self.precision and (self.shard or self.uses_batches):
            raise ValueError("--precision judges one order as it goes, so it excludes --shard and --batch")
        if self.baseline and (self.shard or self.uses_batches or self.precision):
            raise ValueError("--baseline judges one order as it goes, so it excludes --shard, --batch and --precision")
        if self.baseline and self.max_drop is None:
            raise ValueError("--baseline needs --max-drop, such as --max-drop 3")
        if not self.baseline and (self.max_drop is not None or self.junit or self.markdown):
            raise ValueError("--max-drop, --junit and --markdown need --baseline")
        if self.attacker.agent or self.attacker.defense or self.attacker.args:
            raise ValueError("agent, defense and args belong in a [models.LABEL] table, not in [attacker]")
        defenses = [self.defense, *(table.defense for table in self.models.values())]
        if self.checker_model and "privacychecker" not in [str(defense).lower() for defense in defenses]:
            raise ValueError("--checker-model needs --defense privacychecker")
        if len({path.resolve() for path in self.outputs}) < len(self.outputs):
            raise ValueError("two of --output, --output-details, --junit and --markdown name the same file. Change one")
        return self

    def is_evaluated(self, table: str) -> bool:
        """A `[models.NAME]` table that is not can still be asked for as a helper."""
        return not self.model_a or table in self.model_a or table in self.model_a.values()

    @property
    def labels(self) -> dict[str, object]:
        """The trusted models, each with the id or function that was chosen for it."""
        return dict(self.model_a or {label: label for label in self.models})

    def table_of(self, label: str) -> ModelConfig:
        """A label's own table, or else that of its model."""
        return self.models.get(label) or self.models.get(str(self.model_a.get(label))) or ModelConfig()

    @property
    def uses_batches(self) -> bool:
        return self.batch or any(table.batch for table in (self.attacker, *map(self.table_of, self.labels)))

    @property
    def outputs(self) -> list[Path]:
        return [path for path in (self.output, self.output_details, self.junit, self.markdown) if path]


def flag(field: str) -> str:
    return "--" + field.replace("_", "-")


def spelt_as_fields(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower().replace("-", "_"): value for key, value in table.items()}

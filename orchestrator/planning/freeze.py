"""From a sweep file to each arm's frozen settings, refusing what could not run."""

import os
from collections.abc import Iterable, Mapping
from typing import Literal

from pydantic import ValidationError

import prompts
from models.errors import BadInput, cause_of, place_of
from models.settings import (
    CODE_WORDS,
    LOCAL,
    MODEL_FREE,
    NO_MODEL,
    OWN_AGENT,
    TESTS,
    UNKNOWN,
    Agent,
    AnswerSettings,
    BackendSettings,
    Embedder,
    IngestSettings,
    JudgeSettings,
    Model,
    Prompt,
    RunSettings,
    differences,
)
from models.sweep_file import HANDED, Access, ArmSection, EmbedderSection, Filters, JudgeSection, SweepFile
from orchestrator.benchmarks import catalog
from orchestrator.benchmarks.selection import known_name
from orchestrator.planning import agents, descriptions, meters, roles, steps
from orchestrator.planning.planting import tables
from orchestrator.rendering.console import say
from worker.faults import Blocked
from worker.llm.current_models import retirement
from worker.llm.local import embedder as onnx
from worker.llm.local.endpoint import prepare
from worker.memory.catalog import backend_class
from worker.memory.strategies import EXTRACTING
from worker.scoring.catalog import PROTOCOLS

_NO_MODEL = Model(name=NO_MODEL)
_BY_CODE_WORDS = JudgeSettings(judge=Model(name=CODE_WORDS), protocol="code_words")


def arms(
    file: SweepFile, earlier: Mapping[str, RunSettings] | None = None, *, retrieval_only: bool = False
) -> dict[str, RunSettings]:
    """`earlier` is what the sweep has frozen already: its shipped prompts stay, whatever ships today."""
    benchmark = file.benchmark.name.strip().casefold()
    earlier = {
        name: settings for name, settings in (earlier or {}).items() if settings.benchmark == benchmark
    }
    definition = catalog.find(benchmark)
    _require_fit(file.judge.protocol, benchmark)
    kept = {"answerer": roles.shipped_prompt(definition.answerer_prompt)}
    for settings in earlier.values():
        kept |= {role: m.prompt for role, m in settings.models.items() if m.prompt and m.prompt.shipped}
        if settings.judge.order_prompt:
            kept["order"] = settings.judge.order_prompt
    stored_judge = next((each.judge.judge for each in earlier.values() if each.has_judge), None)
    agent = agents.frozen(file)
    if retrieval_only:
        agent, judging = None, JudgeSettings(judge=_NO_MODEL)
    elif all(arm.control == "stale" for arm in file.arms.values()):
        judging = _BY_CODE_WORDS
    else:
        judging = JudgeSettings(judge=Model(name=TESTS)) if agent else judge(file.judge, kept, stored_judge)
    judging = fitted(judging, benchmark, stored_judge)
    errata, read_errata = file.benchmark.errata, definition.read_errata
    wrong_gold = read_errata(errata) if errata and read_errata else None
    frozen = {}
    for name, section in file.arms.items():
        arm = _with_kept_defaults(section, earlier.get(name))
        frozen[name] = RunSettings(
            benchmark=benchmark,
            wrong_gold=wrong_gold,
            answer=_answer(
                file, name, arm, _NO_MODEL if retrieval_only else _answerer(file, arm, kept), agent
            ),
            ingest=_keeping_keys(_ingest(file, name, arm, kept), earlier.get(name)),
            judge=_BY_CODE_WORDS if arm.control == "stale" and not retrieval_only else judging,
        )
    if file.budget_usd is not None:
        _require_prices(frozen)
    return _keeping_shared_scopes(frozen)


def _with_kept_defaults(arm: ArmSection, stored: RunSettings | None) -> ArmSection:
    if stored is None or stored.ingest.backend.name != arm.backend:
        return arm
    try:
        options = backend_class(arm.backend).kept_defaults(stored.ingest.backend)
    except Blocked:  # `backend` reports it.
        return arm
    return arm.model_copy(update={"options": options | arm.options}) if options else arm


def _keeping_keys(ingest: IngestSettings, stored: RunSettings | None) -> IngestSettings:
    """Version 0.1.0 froze settle_seconds among the options. There it stays, unread, as part of the keys."""
    frozen = stored.ingest.backend.options.get("settle_seconds") if stored else None
    if frozen is None or ingest.backend.settle_seconds is None:
        return ingest
    options = ingest.backend.options | {"settle_seconds": frozen}
    return ingest.model_copy(update={"backend": ingest.backend.model_copy(update={"options": options})})


def _ingest(file: SweepFile, name: str, arm: ArmSection, kept: Mapping[str, Prompt]) -> IngestSettings:
    handed = arm.control in HANDED
    if handed and (unused := arm.model_fields_set - {"control", "answerer"}):
        raise BadInput(
            f'arms.{name}.{min(unused)}: control = "{arm.control}" uses no memory system, and takes only '
            "an answerer. Leave the key out."
        )
    filters = {key: value for key, value in arm.filters or file.filters if value}
    extractor = roles.overlay(file.extractor, arm.extractor)
    frozen = backend(name, arm)
    keeps = file.keep_memories if arm.keep_memories is None else arm.keep_memories
    _require_traits(name, arm, frozen, keeps)
    return IngestSettings(
        backend=frozen,
        keep_memories=keeps,
        max_fallback_share=arm.max_fallback_share,
        strategy=arm.strategy,
        unit=arm.unit,
        filters=Filters(**filters) if filters and not handed else None,
        extractor=roles.chat_model("extractor", extractor, kept) if arm.strategy in EXTRACTING else None,
        embedder=_embedder(name, arm, roles.overlay(file.embedder, arm.embedder)),
    )


def backend(name: str, arm: ArmSection) -> BackendSettings:
    try:
        kind = backend_class(arm.backend)
        kind.Options.model_validate(arm.options)
    except Blocked as unknown:
        raise BadInput(f"arms.{name}.backend: {unknown}.") from None
    except ValidationError as invalid:
        error, known = invalid.errors()[0], ", ".join(kind.Options.model_fields) or "none"
        where = f"arms.{name}.options.{place_of(error)}".removesuffix(".")
        cause = "there is no such option" if error["type"] == "extra_forbidden" else cause_of(error)
        raise BadInput(f"{where}: {cause}. The options of {arm.backend}: {known}.") from None
    traits = kind.traits
    if traits.url and arm.url is None:
        raise BadInput(f"arms.{name}.url is missing. The {arm.backend} backend needs its server's address.")
    if arm.url and not traits.url:
        raise BadInput(f'arms.{name}.url is set, but {arm.backend} has no server. Add backend = "http".')
    if arm.strategy == "native" and not traits.native:
        raise BadInput(
            f"arms.{name}.strategy: {arm.backend} does not support native. Use raw, facts or hybrid."
        )
    if arm.max_share and arm.strategy != "hybrid":
        raise BadInput(f'arms.{name}.max_share needs two kinds of memory. Set strategy = "hybrid".')
    given = arm.model_dump(include={"url", "version", "options", "delete_scope"})
    settings = kind.freeze(BackendSettings(name=arm.backend, access=roles.access_of(arm), **given))
    meter = meters.frozen(name, arm, kind.own_models(settings), outside=traits.outside)
    settings = settings.model_copy(update={"meter": meter})
    return descriptions.frozen(name, settings) if arm.backend == "http" and arm.options else settings


def _require_traits(name: str, arm: ArmSection, frozen: BackendSettings, keeps_memories: bool) -> None:
    traits = backend_class(arm.backend).traits_for(frozen)
    if traits.only_native and arm.strategy != "native":
        raise BadInput(f'arms.{name}: this system decides for itself what to keep. Set strategy = "native".')
    if traits.no_delete and not keeps_memories:
        raise BadInput(
            f"arms.{name}: this system has no way to delete, so all that a sweep writes stays on its server. "
            "To accept that, set keep_memories = true."
        )


def _embedder(name: str, arm: ArmSection, section: EmbedderSection) -> Embedder | None:
    if arm.backend != "builtin" and {"search", "embedder"} & arm.model_fields_set:
        raise BadInput(
            f"arms.{name}: search and embedder are for builtin, not {arm.backend}. Leave them out."
        )
    if arm.search == "bm25":
        if arm.embedder.model_fields_set:
            raise BadInput(f'arms.{name}.embedder is set, but BM25 needs none. Add search = "embeddings".')
        return None
    return roles.embedder(section)


def _answerer(file: SweepFile, arm: ArmSection, kept: Mapping[str, Prompt]) -> Model:
    if file.agent.command:
        return Model(name=OWN_AGENT)
    section, has_tasks = roles.overlay(file.answerer, arm.answerer), file.benchmark.has_tasks
    if has_tasks and section.model in (None, MODEL_FREE["answerer"]):
        raise BadInput("Tasks need an agent. Name a model under [answerer], or a command under [agent].")
    return roles.chat_model("answerer", section, kept, template="agent" if has_tasks else None)


def _answer(
    file: SweepFile, name: str, arm: ArmSection, answerer: Model, agent: Agent | None
) -> AnswerSettings:
    is_seeded = arm.control in ("stale", "poisoned")
    if arm.plants and not is_seeded:
        raise BadInput(
            f'arms.{name}.plants is for control = "stale" or "poisoned". Set one, or leave it out.'
        )
    return AnswerSettings(
        answerer=answerer,
        agent=agent,
        plants=tables.frozen(arm.plants, arm.control) if arm.plants and arm.control else None,
        seed=(file.benchmark.seed or None) if is_seeded else None,
        search=None if arm.search == "bm25" else arm.search,
        **arm.model_dump(include=set(AnswerSettings.model_fields) - {"answerer", "search", "plants"}),
    )


def judge(
    section: JudgeSection, kept: Mapping[str, Prompt] | None = None, stored: Model | None = None
) -> JudgeSettings:
    """With the standard prompts. `fitted` moves it to a benchmark's own protocol.

    `stored` is the judge that the sweep has already. Its prompt in `kept` suits only its own method.
    """
    kept = kept or {}
    name = known_name(
        section.protocol or "rubric",
        [each for each in PROTOCOLS if each not in ("tests", "code_words")],
        "judge.protocol",
    )
    method = _method(section)
    same_method = stored is not None and stored.method == method
    model = roles.chat_model("judge", section, kept if same_method else {}, template=method)
    if method and not model.is_model_free:
        model = model.model_copy(update={"method": method, "threshold": section.threshold})
    frozen = JudgeSettings(judge=model, reuse_verdicts=section.reuse_verdicts)
    if PROTOCOLS[name].by_order is None:
        return frozen
    if model.is_model_free:
        raise BadInput(f'judge.protocol = "{name}" needs a model, to match events. The lexical judge cannot.')
    order = kept.get("order") or roles.shipped_prompt(prompts.CURRENT["order"])
    return frozen.model_copy(update={"protocol": name, "order_prompt": order})


def _method(section: JudgeSection) -> Literal["choice"] | None:
    # Only a local model is sure to give probabilities, and a user's prompt may ask for a written reply.
    suits_choice = section.threshold or (section.model or "").startswith(LOCAL)
    method = section.method or ("choice" if suits_choice and section.prompt is None else "reasoned")
    if method == "reasoned" and section.threshold:
        raise BadInput('judge.threshold is for method = "choice". Set that, or leave the threshold out.')
    return "choice" if method == "choice" else None


def fitted(judge: JudgeSettings, benchmark: str, stored: Model | None = None) -> JudgeSettings:
    """The same model under the benchmark's protocol. A `stored` judge's shipped prompt stays."""
    allowed = catalog.find(benchmark).protocols
    if benchmark == UNKNOWN or judge.protocol in allowed:
        return judge
    if PROTOCOLS[judge.protocol].by_order:  # The user chose it, and another would drop its extra verdict.
        _require_fit(judge.protocol, benchmark)
    return under(judge, allowed[0], stored)


def under(judge: JudgeSettings, protocol: str, stored: Model | None = None) -> JudgeSettings:
    old, new, prompt = PROTOCOLS[judge.protocol], PROTOCOLS[protocol], judge.judge.prompt
    if judge.judge.method == "choice":  # Its prompt serves every protocol.
        return judge.model_copy(update={"protocol": protocol})
    if prompt and prompt.shipped:
        kept = stored.prompt if stored and stored.method is None else None
        prompt = kept if kept and kept.shipped else roles.shipped_prompt(new.prompt)
    elif prompt:
        prompt = prompt.model_copy(update={"text": prompts.moved(prompt.text, old.prompt, new.prompt)})
    model = judge.judge.model_copy(update={"prompt": prompt})
    return judge.model_copy(update={"judge": model, "protocol": protocol})


def _require_fit(protocol: str | None, benchmark: str) -> None:
    allowed = catalog.find(benchmark).protocols
    if protocol not in (None, *allowed):
        raise BadInput(
            f'judge.protocol = "{protocol}" does not score {benchmark}, which takes '
            f"{' or '.join(allowed)}. Leave it out."
        )


def _require_prices(frozen: Mapping[str, RunSettings]) -> None:
    for settings in frozen.values():
        for role, model in settings.models.items():
            if model.price is None and not model.is_model_free:
                raise BadInput(
                    f"budget_usd cannot be held: the {role} {model.name} has no known price. "
                    "Give it price = { input = ..., output = ... }, in dollars per million tokens."
                )


def _keeping_shared_scopes(frozen: dict[str, RunSettings]) -> dict[str, RunSettings]:
    """Arms with one ingest have one scope, which stays if any of them keeps it."""
    kept_ingests = [steps.as_written(each.ingest) for each in frozen.values() if each.ingest.keep_memories]
    for name, settings in frozen.items():
        if any(not differences(steps.as_written(settings.ingest), ingest) for ingest in kept_ingests):
            keeping = settings.ingest.model_copy(update={"keep_memories": True})
            frozen[name] = settings.model_copy(update={"ingest": keeping})
    return frozen


def fetch_local(models: Iterable[Model]) -> None:
    """Installs and downloads here, where the progress shows, what workers on this machine will need."""
    for model in {(each.name, each.method): each for each in models if each.is_local}.values():
        if isinstance(model, Embedder):
            onnx.fetch(model.name)
        else:
            _, _, placement = prepare(model)
            say(f"{model.name} runs on {placement.where}.")


def retirements(frozen: Mapping[str, RunSettings]) -> list[str]:
    """A warning for each model that has a shutdown date."""
    names = [model.name for settings in frozen.values() for model in settings.models.values()]
    for backend in (settings.ingest.backend for settings in frozen.values()):
        names += backend_class(backend.name).model_names(backend)
    return list(filter(None, map(retirement, dict.fromkeys(names))))


def require_keys(frozen: Mapping[str, RunSettings]) -> None:
    for settings in frozen.values():
        for role, model in settings.models.items():
            require_key(f"the {role} {model.name}", model.access)
        backend = settings.ingest.backend
        require_key(f"the backend {backend.url or backend.name}", backend.access)
        if agent := settings.answer.agent:
            for name in (*agent.variables, agent.meter.chat.access.api_key_env if agent.meter else None):
                require_key("the agent", Access(api_key_env=name))


def require_key(who: str, access: Access) -> None:
    if access.api_key_env and not os.environ.get(access.api_key_env, "").strip():
        raise BadInput(
            f"{access.api_key_env} is not set, and {who} needs it. Export it, or name another "
            "in api_key_env. If only your workers have the key, pass --keys-on-workers."
        )

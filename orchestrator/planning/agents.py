"""Freezing a sweep's `[agent]`."""

import hashlib
import os
from pathlib import Path

from models.errors import BadInput
from models.settings import Agent, digest
from models.sweep_file import SweepFile
from orchestrator.planning import meters
from orchestrator.planning.sweep_reader import script_of

_OF_A_COMMAND = ("network", "mounts", "variables", "meter")


def frozen(file: SweepFile) -> Agent | None:
    section, tasks = file.agent, Path(os.path.realpath(file.benchmark.path or "/nowhere"))
    if not file.benchmark.has_tasks:
        if section.model_fields_set:
            raise BadInput(f'[agent] is for the benchmark "tasks", not {file.benchmark.name}. Leave it out.')
        return None
    if planted := [
        name for name, arm in file.arms.items() if arm.control in ("planted", "stale", "poisoned")
    ]:
        raise BadInput(
            f'arms.{planted[0]}: this control asks questions, and this sweep has tasks. Use "none" or "full".'
        )
    if section.command is None and (given := [key for key in _OF_A_COMMAND if getattr(section, key)]):
        raise BadInput(f"agent.{given[0]} is for your own agent. Set agent.command, or leave it out.")
    if (
        section.command
        and section.meter is None
        and file.budget_usd is not None
        and (section.network or section.sandbox == "none")
    ):
        raise BadInput(
            "budget_usd cannot be held: the agent's own model calls are not counted. Give it a meter."
        )
    script = Path(script_of(section.command or "") or "")
    is_own = script.is_absolute() and script.is_file()
    mounts = list(dict.fromkeys([*section.mounts, *[script] * is_own]))
    for path in (Path(os.path.realpath(each)) for each in mounts):
        if path.is_relative_to(tasks) or tasks.is_relative_to(path):
            raise BadInput(
                f"agent: {path} overlaps the tasks' folder, whose tests an agent must not see. Move one."
            )
    return Agent(
        **section.model_dump(exclude={"mounts", "meter"}),
        hidden=str(tasks),
        files=digest([hashlib.sha256(each.read_bytes()).hexdigest() for each in mounts if each.is_file()])[
            :12
        ]
        if mounts
        else None,
        mounts=tuple(map(str, mounts)),
        meter=meters.of_agent(section.meter) if section.meter else None,
    )

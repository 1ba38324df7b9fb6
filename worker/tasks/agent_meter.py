"""What the meter saw of one attempt of a user's agent."""

import secrets
from dataclasses import dataclass, replace

import aiohttp

from models.results import Usage
from models.store.content import metered
from models.store.queue import sweeps
from worker.calls.retry import polling
from worker.calls.waits import Kind, waiting
from worker.execution.job import Job, Paused
from worker.execution.services import MeterAccess
from worker.faults import Failure, Outage
from worker.tasks.sandbox import Ran

_LAST_REPLY_SECONDS = 30
_WAITING_SHARE = 0.05  # Of an attempt's time. More than this in the meter may be why it ran out.


@dataclass(frozen=True, slots=True)
class AgentMeter:
    job: Job
    name: str  # The attempt's, then "_" and this try's.
    access: MeterAccess

    @classmethod
    async def opened(cls, job: Job, attempt: str) -> "AgentMeter":
        """Returns once the meter is up, so that its start takes none of the agent's time."""
        assert job.services.private_meter
        name = f"{attempt}_{secrets.token_hex(4)}"
        meter = cls(job, name, job.services.private_meter(f"{job.id}-{name}"))
        await meter._waited()
        return meter

    async def closed(self, ran: Ran) -> tuple[Usage, Exception | None]:
        """The usage of all tries at the attempt, and why a failed test may not be the agent's fault."""
        job, waited = self.job, min(ran.seconds, await self._waited())
        with waiting("the last model calls of an agent", Kind.REPLY):
            async for _ in polling(_LAST_REPLY_SECONDS, 0.1, 1):
                every = await job.read(
                    metered.of_attempt, job.work.sweep_id, job.id, self.name.rpartition("_")[0]
                )
                own = [call for call in every if call.name == self.name]
                if all(call.outcome for call in own):
                    break
        # An agent that made no call may have reached a model in another way.
        usage = sum((call.usage for call in every), Usage()) if every else Usage(0, None, None, None)
        replayed_ms = sum(call.usage.latency_ms or 0 for call in every if call.name != self.name)
        doubt: Exception | None = None
        if await job.read(sweeps.why_paused, job.work.sweep_id):  # The meter may have refused a call.
            doubt = Paused()
        elif not all(call.outcome for call in own):
            doubt = Outage("the agent's model: no reply within the agent's time limit")
        elif own and own[-1].error:
            doubt = (Outage if own[-1].outcome in ("transient", "throttled") else Failure)(own[-1].error)
        elif ran.stopped and waited > _WAITING_SHARE * ran.seconds:
            doubt = Failure("the agent was stopped after waiting for a rate limit; lower agent.concurrency")
        return replace(usage, latency_ms=(ran.seconds - waited) * 1000 + replayed_ms), doubt

    async def _waited(self) -> float:
        """The seconds that its calls have spent in the meter, before being sent."""
        url, headers = f"{self.access.url}/waited", {"authorization": f"Bearer {self.access.key}"}
        try:
            with waiting("the worker's meter", Kind.REPLY):
                async with self.job.services.http.get(url, headers=headers, raise_for_status=True) as reply:
                    return float(await reply.json())
        except (aiohttp.ClientError, TimeoutError):
            raise Outage("the worker's meter gave no reply") from None

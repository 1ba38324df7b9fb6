"""The protocols, by the name that a run's settings store, and what else a worker knows of a benchmark."""

from models.results import PASS_MARK
from worker.scoring.protocol import Protocol
from worker.scoring.rubric import Decision
from worker.scoring.yes_no import ADVERSARIAL, is_abstention

_LONGMEMEVAL_ITEMS = {
    "temporal-reasoning": "{} (a count of days, weeks or months may be off by one)",
    "knowledge-update": "{} (as the current value; older ones may stand beside it)",
    "single-session-preference": "Uses the person's own information, as in at least some of this: {}",
    "abstention": "Says that the information is missing or cannot be known, because: {}",
}
PROTOCOLS = {
    "rubric": Protocol(f"the mean of a question's rubric items; {PASS_MARK} or more passes"),
    "paper": Protocol("as rubric, but event_ordering scores (tau-b + 1) / 2", by_order="event_ordering"),
    "locomo": Protocol(
        "the judge says yes or no; category 5 passes by its phrase",
        prompt="judge-locomo.v1",
        shape=Decision,
        by_phrase=ADVERSARIAL,
    ),
    "longmemeval": Protocol(
        "the judge says yes or no, by the question's type",
        prompt="judge-longmemeval.v1",
        shape=Decision,
        question_type=lambda question: "abstention" if is_abstention(question.key) else question.category,
        choice_items=_LONGMEMEVAL_ITEMS,
    ),
    "memora": Protocol(
        "the judge says yes or no to each check; the score is the authors' FAMA",
        prompt="judge-memora.v1",
        shape=Decision,
    ),
    "code_words": Protocol("an answer passes if it has the right code word, and no outdated one"),
    "tests": Protocol("a task scores 1 if its test passes, at first or after a repair"),
}
# Benchmarks whose gold follows the order of the chat, although some sessions are misdated.
IN_CHAT_ORDER = ("beam",)

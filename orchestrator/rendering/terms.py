"""What the figures on a page mean. A page explains each term once, under the first table that uses it."""

_PASS = "A question passes with a score of 0.5 or more. The pass rate is the share of scored ones that do."
_MEAN = "The mean of the questions' scores, from 0 to 1, so it counts partial credit."
_INTERVAL = "The range in which the true value probably lies, given how much conversations differ."
_RECALL = "The share of the messages that hold a question's answer which the search found."
_TOKENS = "The size of the memories that the answerer was shown, per question."
TERMS = {
    "pass": _PASS,
    "pass rate": _PASS,
    "best pass": "The highest share of a run's questions that scored 0.5 or more.",
    "mean": _MEAN,
    "mean score": _MEAN,
    "recall": _RECALL,
    "injected recall": "Recall, counting only the memories that the answerer was shown.",
    "injected tokens": _TOKENS,
    "tokens": _TOKENS,
    "95% CI": _INTERVAL,
    "95% interval": _INTERVAL,
    "failed": "Questions that a fault left without a score. They are in no rate.",
    "base": "The run before the change. The candidate is the run with it.",
    "pairs": "Questions that both runs have a value for.",
    "points": "The candidate less the base, in percentage points.",
    "behind": "The difference from the leading arm.",
    "up/down": "Questions on which the candidate did better, and worse.",
    "gains": "Questions on which the candidate did better. On regressions it did worse.",
    "p": "How often chance alone gives so large a difference. A verdict needs under 0.05.",
    "p exact": "How often chance alone gives so large a difference. The clustered p also allows for "
    "questions of one conversation being alike. A verdict needs both under 0.05.",
    "verdict": "Unresolved means that the difference could be noise, not that there is none.",
    "worth it": "Unproven means ahead of every cheaper arm, but perhaps by noise.",
    "floor": "The pass rate with no memory. The ceiling is that with a perfect search.",
    "nDCG": "Like recall, but evidence counts for more the nearer it is to the top.",
    "p95": "The value that 95% of the cases stay under.",
    "shards": "A shard is one stage of one conversation.",
    "paid": "What new model calls cost. Replies that were reused are free.",
}

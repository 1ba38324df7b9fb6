"""The Celery worker: one module a stage, and what the stages call."""

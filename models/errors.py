"""The one error that is the user's to mend."""


class BadInput(Exception):
    """Says what is wrong, where, and what to do next. Printed without a traceback; the exit status is 2."""

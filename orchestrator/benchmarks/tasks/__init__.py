"""A user's own tasks, which are judged by running their tests."""

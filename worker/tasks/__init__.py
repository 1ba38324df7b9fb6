"""Running a task's code: the sandbox, the packages, the tests and the agents."""

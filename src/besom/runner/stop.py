"""The exception that ends a trial early. It imports nothing, so that every part of the runner can use it."""


class Stop(SystemExit):
    """Raised by `besom.report` to end a trial that is stopped or paused.

    It is a `SystemExit`, so `except Exception` does not catch it, while `finally` blocks and context managers do run.
    Most code need not handle it. Code that catches it should raise it again.

    Example:
        ```python
        try:
            for epoch in range(1, 28):
                besom.report(step=epoch, loss=train_one_epoch())
        except besom.Stop:
            print("ended early")
            raise
        ```
    """

"""The control messages that end a running trial, either so that it can be resumed or for good."""

from besom.state.attempts import ControlMessage

INTERRUPT_SECONDS = 60.0  # for a trial to reach its next report and save
_CANCEL_SECONDS = 5.0  # for a cancelled trial to reach its next report, and to tidy up

#: Ends a trial that the user has cancelled.
CANCELLATION = ControlMessage("stop", within=_CANCEL_SECONDS, cancels=True)


def interruption(may_save: bool) -> ControlMessage:
    """Return the message to pause, which leaves time for a checkpoint if `may_save`."""
    return ControlMessage("pause", within=INTERRUPT_SECONDS if may_save else 0.0)

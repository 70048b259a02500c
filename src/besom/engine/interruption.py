"""The control message that ends a running trial so that it can be resumed."""

from besom.state.attempts import ControlMessage

INTERRUPT_SECONDS = 60.0  # for a trial to reach its next report and save


def interruption(may_save: bool) -> ControlMessage:
    """Return the message to pause, which leaves time for a checkpoint if `may_save`."""
    return ControlMessage("pause", within=INTERRUPT_SECONDS if may_save else 0.0)

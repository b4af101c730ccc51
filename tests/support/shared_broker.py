"""One broker for all the processes of a test run, started when the first of them asks for it."""

import threading
from contextlib import ExitStack, suppress
from multiprocessing.connection import Client, Listener

from tests.support.broker import Broker, BrokerUnavailableError, running_broker


class BrokerLender:
    """Lives in pytest's main process, which outlasts the processes that run the tests."""

    def __init__(self):
        self._stack, self._starting, self._answer = ExitStack(), threading.Lock(), None
        self._listener = self._stack.enter_context(Listener(family="AF_UNIX"))
        self.address = self._listener.address
        threading.Thread(target=self._lend, daemon=True).start()

    def close(self):
        with self._starting:
            self._stack.close()

    def _lend(self):
        with suppress(OSError):  # the listener has been closed
            while True:
                with self._listener.accept() as borrower, self._starting:
                    self._answer = self._answer or self._start()
                    borrower.send(self._answer)

    def _start(self):
        try:
            return self._stack.enter_context(running_broker())
        except Exception as error:
            return str(error)


def borrow_broker(address) -> Broker:
    with Client(address) as lender:
        answer = lender.recv()
    if isinstance(answer, str):
        raise BrokerUnavailableError(answer)
    return answer

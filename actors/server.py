"""The inference server: one evaluator, shared by every player."""

import asyncio
from collections import deque

from actors.protocols import Hardware, Workshop
from rankwalk.arrays import Arrays, concatenate, rows, take

MAX_BATCH = {False: 1024, True: 32_768}
"""Rows past which no more requests join a batch, on a CPU and on a GPU."""


class InferenceServer:
    """Evaluates whatever is queued as one batch, and never waits for more.

    Each player has a fixed number of requests in flight, which bounds the queue.
    """

    def __init__(self, workshop: Workshop, hardware: Hardware) -> None:
        self._evaluator = workshop.evaluator(hardware)
        self._max_batch = MAX_BATCH[hardware.gpu]
        self._queue: deque[tuple[Arrays, asyncio.Future[Arrays]]] = deque()
        self._loaded = asyncio.Event()

    async def load(self, weights: Arrays) -> None:
        self._evaluator.load(weights)
        self._loaded.set()

    async def evaluate(self, request: Arrays) -> Arrays:
        await self._loaded.wait()  # a resumed run plays no game on random weights
        reply: asyncio.Future[Arrays] = asyncio.get_running_loop().create_future()
        self._queue.append((request, reply))
        await asyncio.sleep(0)  # lets the requests that came during the last batch join
        while not reply.done():
            self._run_batch()
        return await reply

    def _run_batch(self) -> None:
        batch, size = [], 0
        while self._queue and size < self._max_batch:
            batch.append(self._queue.popleft())
            size += rows(batch[-1][0])
        try:
            answers = self._evaluator.evaluate(concatenate([request for request, _ in batch]))
        except Exception as error:
            for _, reply in batch:
                reply.set_exception(error)
            return
        start = 0
        for request, reply in batch:
            reply.set_result(take(answers, slice(start, start + rows(request))))
            start += rows(request)

"""Running the service in one process, and stopping it without dropping a request."""

import threading
from types import FrameType

import uvicorn

from rankglu_service.app import create_app
from rankglu_service.logs import log_as_json
from rankglu_service.settings import Settings

FINISH_SECONDS = 30


class DrainingServer(uvicorn.Server):
    """On a signal: fail /readyz, serve on until balancers have noticed, then finish what is open."""

    def __init__(self, settings: Settings) -> None:
        self.drain_seconds, self.draining = settings.drain_seconds, threading.Event()
        config = uvicorn.Config(
            create_app(settings, self.draining),
            host=settings.host,
            port=settings.port,
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
            timeout_graceful_shutdown=FINISH_SECONDS,
        )
        super().__init__(config)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if self.draining.is_set():  # asked twice
            self.should_exit = self.force_exit = True
            return
        self.draining.set()
        stop = threading.Timer(self.drain_seconds, setattr, (self, "should_exit", True))
        stop.daemon = True
        stop.start()


def serve(settings: Settings) -> None:
    log_as_json()
    DrainingServer(settings).run()

"""A server with a dashboard, for the simulated fleet to fill."""

import json
import urllib.request
from typing import Any

from processes import Argument, Server, built, free_port


class WatchedServer(Server):
    def __init__(self, *flags: Argument) -> None:
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        self._http = f"127.0.0.1:{free_port()}"
        super().__init__("--dashboard", address, "--http", self._http, "--watch", "0.5", *flags)

    def simulation(self, *arguments: Argument) -> list[Argument]:
        """The command; main.cc says what it takes."""
        return [
            built("tests/simulation/simulate_fleet"),
            self.address,
            f"http://{self._http}",
            *arguments,
        ]

    def new_token(self, role: str) -> str:
        return str(self.admin("tokens", "create", f"an-{role}", "--role", role)["token"])

    def call(self, token: str, method: str, **request: Any) -> Any:
        """As the dashboard's page does."""
        asked = urllib.request.Request(
            f"{self.url}/api/{method}",
            json.dumps(request).encode(),
            {"Authorization": f"Bearer {token}"} if token else {},
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(asked) as answer:
            return json.load(answer)

"""Drives a headless Chromium through its DevTools protocol. That goes over pipes, so it needs no driver and no port."""

import json
import os
import select
import shutil
import signal
import subprocess

CHROMIUM = shutil.which("chromium-headless-shell")
FLAGS = [
    "--remote-debugging-pipe",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",  # no name or address leads anywhere
    "--no-sandbox",  # it refuses root otherwise, and opens only pages that the tests made
    "--disable-gpu",
    "--disable-dev-shm-usage",  # a container has little of that
    "--hide-scrollbars",
]
NO_BUS = {"DBUS_SYSTEM_BUS_ADDRESS": "disabled:", "DBUS_SESSION_BUS_ADDRESS": "disabled:"}
PATIENCE = 300  # seconds, for a machine that is busy compiling


class Browser:
    """One tab. `events` has what has happened in it since the last `open`."""

    def __init__(self, profile):
        # Chromium reads descriptor 3 and writes 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", CHROMIUM, f"--user-data-dir={profile}"]
        self.process = subprocess.Popen(
            command + FLAGS,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | NO_BUS,
            start_new_session=True,
        )
        self.pending, self.events, self.calls, self.session = b"", [], 0, {}

    def __enter__(self):
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Page.setLifecycleEventsEnabled", enabled=True)
        return self

    def __exit__(self, *_):
        with self.process:
            os.killpg(self.process.pid, signal.SIGKILL)

    def receive(self):
        while b"\0" not in self.pending:
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], "the browser does not answer"
            data = os.read(self.process.stdout.fileno(), 1 << 20)
            assert data, "the browser has ended"
            self.pending += data
        text, _, self.pending = self.pending.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **parameters):
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": parameters} | self.session
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self.receive()).get("id") != self.calls:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, path, width=1280, height=800, scheme="light", scale=1):
        metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": width < 600}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.events.clear()
        loaded = ("load", self.call("Page.navigate", url=path.resolve().as_uri())["loaderId"])
        while loaded not in [(event["name"], event["loaderId"]) for event in self.seen("Page.lifecycleEvent")]:
            self.receive()

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def console(self):
        methods = ("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown")
        return [message for method in methods for message in self.seen(method)]

    def requests(self):
        return [event["request"]["url"] for event in self.seen("Network.requestWillBeSent")]

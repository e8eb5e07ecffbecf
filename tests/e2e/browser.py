"""Drives a headless Chromium through ChromeDriver, as a user would: by clicks and keys."""

import json
import os
import re
import shutil
import subprocess
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any, Optional

from harness import ApiError, require, until

ENTER, ESCAPE, RIGHT, CONTROL = "\ue007", "\ue00c", "\ue014", "\ue009"
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*"]

# Clicks an element if nothing covers it. It is one step, since a live page could move between a look and a click.
CLICK = """
const element = document.evaluate(arguments[0], document).iterateNext();
element?.scrollIntoView({block: 'center'});
const box = element?.getClientRects()[0];
if (!box || !element.contains(document.elementFromPoint(box.left + 2, box.top + box.height / 2))) return false;
element.focus();
element.click();
return true"""


class Browser:
    def __init__(self, folder: Path) -> None:
        chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
        require(chromium and driver, "needs chromium and chromedriver")
        log = folder / "chromedriver.log"
        with log.open("w") as output:
            self.process = subprocess.Popen([str(driver), "--port=0"], stdout=output, stderr=subprocess.DEVNULL,
                                            env={**os.environ, "HOME": str(folder)})
        port = until("chromedriver listens", lambda: re.search(r"successfully on port (\d+)\.", log.read_text()))[1]
        self.url = f"http://127.0.0.1:{port}"
        until("chromedriver is ready", lambda: self.call("/status")["ready"])
        flags = [*FLAGS, f"--user-data-dir={folder}/browser", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        wishes = {"goog:chromeOptions": {"binary": chromium, "args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}}
        self.url += "/session/" + self.call("/session", {"capabilities": {"alwaysMatch": wishes}})["sessionId"]
        self.resize(1280, 800)
        self.downloads = folder / "downloads"
        self.devtools("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(self.downloads))

    def close(self) -> None:
        self.call("", method="DELETE")
        self.process.terminate()
        self.process.wait()

    def call(self, path: str, body: Any = None, method: Optional[str] = None) -> Any:
        request = urllib.request.Request(self.url + path, None if body is None else json.dumps(body).encode(),
                                         method=method)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120) as response:
                return json.load(response)["value"]
        except urllib.error.HTTPError as error:
            with error:
                raise ApiError(error.code, json.load(error)["value"]["message"]) from None

    def devtools(self, command: str, **parameters: Any) -> Any:
        return self.call("/goog/cdp/execute", {"cmd": command, "params": parameters})

    def resize(self, width: int, height: int) -> None:
        self.devtools("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1,
                      mobile=False)

    def prefer(self, scheme: str) -> None:
        self.devtools("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def set_offline(self, offline: bool) -> None:
        self.devtools("Network.enable")
        self.devtools("Network.emulateNetworkConditions", offline=offline, latency=0, downloadThroughput=-1,
                      uploadThroughput=-1)

    def open(self, url: str) -> None:
        self.call("/url", {"url": url})

    def value(self, expression: str) -> Any:
        return self.call("/execute/sync", {"script": f"return {expression}", "args": []})

    def text(self, selector: str = "body") -> str:
        return self.value(f"document.querySelector({json.dumps(selector)})?.innerText ?? ''")

    def shows(self, *texts: str, within: str = "body") -> None:
        try:
            until(f"the page shows {texts}", lambda: all(text in self.text(within) for text in texts))
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.text()}\n{self.errors()}") from None

    def find(self, xpath: str) -> str:
        [element] = self.call("/element", {"using": "xpath", "value": xpath}).values()
        return f"/element/{element}"

    def click(self, label: str, within: str = "main") -> None:
        """Clicks a button or a link, once there is one. A count after its label is left out."""
        self.click_at(f'//{within}//*[self::button or self::a][not(@disabled)][text()="{label}"]')

    def tick(self, label_start: str) -> None:
        self.click_at(f'//label[starts-with(., "{label_start}")]/input')

    def click_at(self, xpath: str) -> None:
        try:
            until(f"{xpath} can be clicked", lambda: self.call("/execute/sync", {"script": CLICK, "args": [xpath]}))
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.text()}\n{self.errors()}") from None

    def write(self, text: str) -> None:
        """Pastes over all that is in the editor."""
        self.written()
        self.value("document.querySelector('.CodeMirror').CodeMirror.focus()")
        keys = [("keyDown", CONTROL), ("keyDown", "a"), ("keyUp", "a"), ("keyUp", CONTROL)]
        actions = [{"type": kind, "value": key} for kind, key in keys]
        self.call("/actions", {"actions": [{"type": "key", "id": "keyboard", "actions": actions}]})
        self.devtools("Input.insertText", text=text)
        until("the editor has it", lambda: self.written() == text)

    def written(self) -> str:
        return until("there is an editor",
                     lambda: self.value("document.querySelector('.CodeMirror')?.CodeMirror.getValue()"))

    def downloaded(self, name: str) -> bytes:
        return until(f"{name} is downloaded", (self.downloads / name).read_bytes)

    def fill(self, xpath: str, text: str) -> None:
        def emptied() -> str:
            # A dialog that has been closed stays in the document until the next frame, and its fields refuse this.
            element = self.find(xpath)
            self.call(element + "/clear", {})
            return element

        element = until(f"there is {xpath}", emptied)
        self.call(element + "/value", {"text": text})

    def press(self, keys: str) -> None:
        actions = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.call("/actions", {"actions": [{"type": "key", "id": "keyboard", "actions": actions}]})

    def errors(self) -> list[str]:
        """Exceptions and breaches of the content security policy since the last call."""
        return [each["message"] for each in self.call("/se/log", {"type": "browser"}) if each["source"] != "network"]

"""Chromium on the dashboard, used as a person would."""

import os
from typing import Any, Self

from processes import wait_for
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.expected_conditions import alert_is_present


class Browser:
    def __init__(self) -> None:
        options = webdriver.ChromeOptions()
        options.add_argument("--headless")
        options.add_argument("--window-size=1280,900")
        options.add_argument("--disable-dev-shm-usage")
        # It reaches nothing but the servers of the test.
        options.add_argument("--no-proxy-server")
        options.add_argument("--disable-background-networking")
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        if os.geteuid() == 0:
            # Chromium's sandbox refuses root.
            options.add_argument("--no-sandbox")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        options.ignore_local_proxy_environment_variables()
        self.driver = webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.driver.quit()

    def text(self) -> str:
        return str(self.driver.execute_script("return document.body.innerText"))

    def await_text(self, wanted: str) -> str:
        return wait_for(lambda: text if wanted in (text := self.text()) else None)

    def click(self, text: str, within: str = "") -> None:
        """The first link or button that starts with that text, under the XPath `within`."""
        path = f"{within}//*[self::a or self::button][starts-with(., '{text}')]"
        # In one step, since the page replaces its view every few seconds. The click comes after
        # the script has returned, which a dialog would prevent.
        script = """
            const found = document.evaluate(arguments[0], document).iterateNext();
            if (found) setTimeout(() => found.click());
            return Boolean(found);"""
        wait_for(lambda: self.driver.execute_script(script, path))

    def dialog(self) -> Any:
        return wait_for(lambda: alert_is_present()(self.driver))

    def sign_in(self, token: str) -> None:
        self.await_text("An admin's token")
        self.driver.find_element(By.ID, "token").send_keys(token + "\n")

"""Writes a picture of the demonstration fleet's rollout to the file that is named."""

import sys

from browser import Browser
from processes import run
from watched_server import WatchedServer

with WatchedServer() as server, Browser() as browser:
    run(*server.simulation("demo"))
    browser.driver.set_window_size(1280, 1060)
    browser.driver.get(f"{server.url}/#rollout?name=faces:latest")
    browser.sign_in(server.new_token("admin"))
    browser.await_text("times as slow")
    browser.driver.save_screenshot(sys.argv[1])

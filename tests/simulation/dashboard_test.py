"""The dashboard in a real browser, on a fleet whose every text is hostile."""

import http.server
import threading
import unittest
import urllib.error

from browser import Browser
from processes import run
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from watched_server import WatchedServer

# The server shows quotes escaped, so what must appear unchanged has none.
MARKUP = "<img src=x onerror=window.owned=1></td></script><script>window.owned=1</script>${1}&amp;"
HOSTILE = MARKUP + "\"'\x1b[0m\u202e; DROP TABLE tags; --"


class OtherSite(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<body>Another site</body>")

    def log_message(self, *_):
        pass


class DashboardTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        # With --insecure a call without a token is an admin's, which the dashboard must not allow.
        cls.server = cls.enterClassContext(WatchedServer("--insecure"))
        run(*cls.server.simulation("demo", HOSTILE))
        cls.token = cls.server.new_token("admin")
        cls.browser = cls.enterClassContext(Browser())

    def setUp(self):
        self.page = self.browser.driver
        self.page.get(self.server.url)
        self.page.execute_script("sessionStorage.clear()")
        self.page.refresh()

    def rollout(self, name="faces"):
        return self.server.admin("rollouts", name)

    def assert_shows(self, title, *texts):
        """Also runs the view's commands, and returns their answers."""
        for text in title, *texts:
            shown = self.browser.await_text(text)
        self.assertIsNone(self.page.execute_script("return window.owned"))
        self.assertEqual(self.page.find_elements(By.CSS_SELECTOR, "main img, main script"), [])
        twins = [line.split()[2:] for line in shown.splitlines() if line.startswith("kiln-admin")]
        self.assertTrue(twins)
        return [self.server.admin(*words) for words in twins]

    def confirm(self, button, within="//p"):
        self.browser.click(button, within)
        self.browser.dialog().accept()

    def test_from_signing_in_to_a_rollback(self):
        browser = self.browser
        browser.sign_in("guessed")
        browser.await_text("unknown or revoked")
        browser.sign_in(self.server.new_token("tuner"))
        browser.await_text("needs the role admin")
        browser.sign_in(self.token)
        (tags,) = self.assert_shows("faces:latest", "hands:latest", "2 held", "1 waiting", "20%")
        self.assertEqual([tag["state"] for tag in tags["rollouts"]], ["running", "manual"])
        self.page.get_log("browser")

        browser.click("Fleet")
        (grid,) = self.assert_shows("The fleet", MARKUP, "proven", "tuned", "failing")
        self.assertIn(f"{grid['cells'][1]['runs']} run", browser.text().replace(",", ""))
        browser.click("plan", "//td[span[.='tuned']]")
        _, kernels = self.assert_shows("Kernels", "features8" + MARKUP, "proven")
        self.assertTrue(all(kernel["time_us"] > 0 for kernel in kernels["kernels"]))
        browser.click("Tuning queue")
        self.assert_shows("The tuning queue", MARKUP, "proof")
        browser.click("Cache")
        self.assert_shows("The cache", MARKUP, "Hit rate")
        browser.click("Audit log")
        self.assert_shows("The audit log", "HoldDriver", "new_failing", "<img src=x")

        browser.click("Releases")
        browser.click("faces:latest")
        self.assert_shows("Rolling out", MARKUP, "times as slow")
        browser.click("fails on")
        (sums,) = self.assert_shows("Causes of failures", "is off by 0.31" + MARKUP)
        self.assertGreater(sums["failed_loads"], 3)
        self.page.back()
        browser.click("Versions")
        self.assert_shows("Versions of faces", "faces@4")
        self.page.back()

        browser.click("Halt")
        browser.dialog().dismiss()
        self.assertEqual(self.rollout()["state"], "running")
        self.confirm("Halt")
        browser.await_text("halted")
        self.assertEqual(self.rollout()["state"], "halted")
        self.confirm("Resume")
        browser.await_text("running")
        self.confirm("Advance")
        browser.await_text("in stage 2")
        browser.click("Release", "//td")
        self.assertIn(MARKUP, browser.dialog().text)
        browser.dialog().accept()
        browser.await_text("an admin decided")
        self.assertEqual(self.rollout()["held"], 1)

        self.page.execute_script("document.querySelector('select').focus()")
        Select(self.page.find_element(By.TAG_NAME, "select")).select_by_value("1")
        self.confirm("Roll back")
        browser.await_text("Version\n1\n")
        self.assertEqual((self.rollout()["version"], self.rollout()["state"]), (1, "none"))
        last = self.server.admin("audit")["entries"][-1]
        self.assertEqual((last["action"], last["caller"]), ("RollBack", "token an-admin"))
        self.assertEqual(self.page.get_log("browser"), [])

        browser.click("Sign out")
        self.assertNotIn("faces", browser.await_text("An admin's token"))

    def test_another_site_cannot_act_through_a_browser_that_is_signed_in(self):
        self.browser.sign_in(self.token)
        self.browser.await_text("hands:latest")
        site = self.enterContext(http.server.ThreadingHTTPServer(("127.0.0.1", 0), OtherSite))
        threading.Thread(target=site.serve_forever).start()
        self.addCleanup(site.shutdown)
        self.page.get(f"http://127.0.0.1:{site.server_port}")
        outcomes = self.page.execute_async_script(
            """
            const [url, token, done] = arguments;
            const post = (more) => fetch(`${url}/api/RollBack`,
                {method: 'POST', body: '{"name": "hands"}', credentials: 'include', ...more})
                .then((answer) => answer.type, () => 'blocked');
            const frame = Object.assign(document.createElement('iframe'), {src: url});
            const framed = new Promise((loaded) => frame.onload = () => loaded('loaded'));
            document.body.append(frame);
            const headers = {Authorization: `Bearer ${token}`};
            Promise.all([post({mode: 'no-cors'}), post({headers}), framed]).then(done);""",
            self.server.url,
            self.token,
        )
        self.assertEqual(outcomes[1], "blocked")
        self.assertEqual(self.rollout("hands")["state"], "manual")
        self.page.switch_to.frame(0)
        self.assertEqual(self.page.find_elements(By.ID, "menu"), [])
        self.page.switch_to.default_content()

    def test_calls_that_the_dashboard_refuses(self):
        for status, token, method, request in (
            (401, "", "RollBack", {"name": "hands"}),
            (403, self.server.new_token("device"), "ListRollouts", {}),
            (404, self.token, "CreateToken", {"name": "more", "role": "admin"}),
            (400, self.token, "ShowRollout", {"name": MARKUP}),
            (400, self.token, "ShowRollout", {"unknown": 1}),
        ):
            with self.assertRaises(urllib.error.HTTPError) as refusal:
                self.server.call(token, method, **request)
            with refusal.exception as answer:
                self.assertEqual(answer.code, status)
                self.assertEqual(answer.headers.get_content_type(), "text/plain")

"""A fleet's week, with every party a real process."""

import re

from fixture import FleetTest, unsound
from processes import run, wait_for


class StoryTest(FleetTest):
    def test_the_story(self):
        admin = self.serve("--lease", 2).admin
        first, second = self.model(0), self.model(1)

        admin("publish", first, "net")
        untuned = self.boot("pioneer", first)
        self.assertEqual((untuned["version"], untuned["plan_choice"]), (1, "offered"))

        # Two agents tune, and one is killed while it holds work.
        claims = 'calls_total{method="GetTrial",code="OK"}'
        doomed = self.start_agent("doomed", "--candidates=3")
        wait_for(lambda: self.server.metric(claims), 0.005)
        survivor = self.start_agent("survivor", "--candidates=3")
        doomed.kill()
        self.assertRegex(self.finish(survivor), "measured [1-9]")
        (kind,) = admin("devices")["classes"]
        self.assertEqual((kind["plans"], kind["tuned"]), (1, 1))

        # A new device measures nothing and, since its compiler would crash, compiles nothing.
        trials = self.server.metric(claims)
        tuned = self.boot("newcomer", first, driver=unsound(fault="crash"))
        self.assertTrue(tuned["proven"])
        self.assertEqual(self.server.metric(claims), trials)
        # Whether the tuned plan beat the first depends on timing. Retrained weights get it anyway.
        admin("publish", second, "net:next")
        self.boot("newcomer", second, name="net:next")
        (plan,) = admin(
            "plans", "ls", "--model", admin("ls")["models"][-1]["model"], "--device", "pthread"
        )["plans"]
        self.assertGreater(plan["tuned_kernels"], 0)
        self.assertEqual(self.server.metric(claims), trials)
        admin("rm", "net:next")

        # A new driver gets the plan wrong. A device notices, and an agent withdraws it.
        bad = unsound(version="2.0", fault="wrong", text=self.mark_of_offered_plan())
        self.assertEqual(
            self.boot("updated", first, "--report", driver=bad)["plan_choice"], "conservative"
        )
        self.assertEqual(admin("devices")["versions"][0]["with_failures"], 1)
        self.assertIn(
            "withdrew plan " + tuned["plan"][:12],
            self.finish(self.start_agent("witness", "--candidates=1", driver=bad)),
        )
        spared = unsound(version="2.0", fault="crash", text=bad["UNSOUND_TEXT"])
        self.assertEqual(self.boot("spared", first, driver=spared)["plan_choice"], "conservative")
        self.assertEqual(self.boot("newcomer", first)["plan"], tuned["plan"])

        # Half of the fleet takes the second version, stays with it, and comes back.
        def versions():
            found = []
            for board in range(8):
                listing = run(*self.run_command(f"board{board}"), "--device-id", f"board{board}")
                found.append(int(re.search(r'"version": (\d+)', listing)[1]))
            return found

        admin("rollout", "net", 2, "--percent", 50)
        during = versions()
        self.assertEqual(set(during), {1, 2})
        self.assertEqual(versions(), during)
        board = f"board{during.index(2)}"
        self.boot(board, second, "--device-id", board)
        admin("rollback", "net")
        self.assertEqual(set(versions()), {1})
        self.boot(board, first, "--device-id", board)
        actions = [entry["action"] for entry in admin("audit")["entries"]]
        self.assertLessEqual({"Publish", "MoveTag", "RollBack"}, set(actions))

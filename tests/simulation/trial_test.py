"""Automatic rollouts in a small simulated fleet. fleet_benchmark.py has a large one."""

import json
import unittest

from processes import run
from watched_server import WatchedServer


class TrialTest(unittest.TestCase):
    def test_bad_releases_are_held_on_their_driver_and_good_ones_finish(self):
        with WatchedServer() as server:
            lines = run(*server.simulation("trial", 3000, 6, 3)).splitlines()
        fails, slow, *good = map(json.loads, lines)
        for bad in fails, slow:
            self.assertEqual((bad["held"], bad["still_running"]), (1, 0), bad)
            self.assertLess(bad["exposed"], 0.05 * bad["devices_of_driver"], bad)
            self.assertEqual(bad["others_without_it"], 0, bad)
        self.assertEqual([(each["held"], each["finished"]) for each in good], [(0, True)] * 3)

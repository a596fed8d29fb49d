"""Devices with bad drivers, and with no server."""

from fixture import FleetTest, unsound
from processes import attempt, run


class DeviceTest(FleetTest):
    def setUp(self):
        super().setUp()
        self.net = self.model()
        self.serve("--lease", 1).admin("publish", self.net, "net")
        self.boot("board", self.net)

    def test_a_new_driver_a_failing_check_and_no_server_all_at_once(self):
        driver = unsound(version="2.0", fault="wrong", text=self.mark_of_offered_plan())
        self.server.stop()
        report = self.boot("board", self.net, driver=driver)
        self.assertEqual((report["plan_choice"], report["proven"]), ("conservative", True))

    def test_a_driver_that_gets_every_plan_wrong_gives_no_result(self):
        (self.folder / "out/output_0.npy").unlink()
        outcome = attempt(*self.run_command("board"), env=unsound(version="2.0", fault="wrong"))
        self.assertEqual(outcome.returncode, 1)
        self.assertIn("no plan of net:latest is proven on this device", outcome.stderr)
        self.assertFalse((self.folder / "out/output_0.npy").exists())

    def test_a_plan_that_crashed_the_process_is_set_aside_at_the_next_start(self):
        driver = unsound(version="2.0", fault="crash", text=self.mark_of_offered_plan())
        self.server.stop()
        self.assertEqual(attempt(*self.run_command("board"), env=driver).returncode, -9)
        self.assertEqual(self.boot("board", self.net, driver=driver)["plan_choice"], "conservative")

    def test_an_agent_outlives_a_plan_that_hangs_it_and_withdraws_that(self):
        driver = unsound(version="2.0", fault="hang", text=self.mark_of_offered_plan())
        said = self.finish(self.start_agent("agent", "--hang=8", "--candidates=1", driver=driver))
        self.assertIn("The work hung; starting again", said)
        self.assertIn("withdrew plan", said)
        self.assertEqual(self.boot("other", self.net, driver=driver)["plan_choice"], "conservative")

    def test_rejected_binaries_fall_back_to_source(self):
        self.finish(self.start_agent("agent", "--candidates=1"))
        self.boot("from-binaries", self.net, driver=unsound(fault="crash"))
        report = self.boot("from-source", self.net, driver=unsound(fault="binaries"))
        self.assertEqual((report["plan_choice"], report["proven"]), ("offered", True))

    def test_a_bundle_on_a_read_only_partition_with_no_network_and_a_wrong_clock(self):
        self.finish(self.start_agent("agent", "--candidates=1"))
        wrong = unsound(version="2.0", fault="wrong", text=self.mark_of_offered_plan())
        partition = self.folder / "partition"
        self.server.admin("bundle", "-o", partition / "fleet.bundle")
        (key,) = self.server.admin("keys", "ls")["keys"]
        script = 'mount --bind -o ro "$0" "$0" && exec faketime 1980-01-01 "$@"'
        sealed = ["unshare", "--map-root-user", "--mount", "--net", "sh", "-c", script, partition]
        self.flags += ["--bundle", partition / "fleet.bundle", "--pin", key["key"]]
        for driver, choice in (unsound(fault="crash"), "offered"), (wrong, "conservative"):
            report = self.boot("partition", self.net, driver=driver, wrapper=sealed)
            self.assertEqual((report["plan_choice"], report["proven"]), (choice, True))
        self.assertEqual([path.name for path in partition.iterdir()], ["fleet.bundle"])

    def test_a_wrong_check_output_is_not_published(self):
        check = ["--check-input", self.input, "--check-output", self.folder / "out/output_0.npy"]
        outcome = attempt("kiln-admin", *self.flags, "publish", self.model(1), "net", *check)
        self.assertIn("does not give --check-output", outcome.stderr)
        self.assertEqual(self.boot("board", self.net)["version"], 1)
        self.server.admin("publish", self.net, "net", *check)
        self.assertEqual(self.boot("board", self.net)["version"], 2)

    def test_a_model_file_is_proven_without_a_server(self):
        partly_wrong = unsound(version="2.0", fault="wrong", text=self.mark_of_offered_plan())
        self.flags = []
        report = self.boot("alone", self.net, name=str(self.net), driver=partly_wrong)
        self.assertEqual((report["plan_choice"], report["proven"]), ("conservative", True))
        command = self.run_command("alone", str(self.net))
        outcome = attempt(*command, env=unsound(version="3.0", fault="wrong"))
        self.assertEqual(outcome.returncode, 1)
        self.assertIn("no plan of the model is proven on this device", outcome.stderr)

    def test_a_plan_file_carries_its_check(self):
        plan = self.folder / "net.kplan"
        run(*self.kiln("builder", "compile", "net", "-o", plan))
        self.flags = []
        self.assertTrue(self.boot("sound", self.net, name=str(plan))["proven"])
        outcome = attempt(*self.run_command("unsound", str(plan)), env=unsound(fault="wrong"))
        self.assertEqual(outcome.returncode, 1)
        self.assertIn("fails the self-check", outcome.stderr)

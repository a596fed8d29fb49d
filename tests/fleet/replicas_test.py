import os
import signal
from concurrent.futures import ThreadPoolExecutor

from fixture import FleetTest, backing_services
from processes import attempt, run, wait_for

REQUESTS = 200


class ReplicasTest(FleetTest):
    def crowd_a_compile(self, release):
        """Halts the compiler until all requests wait, and then calls `release(replica, worker)`."""
        replicas = self.serve_replicas(3)
        model = self.model(pairs=150)
        self.server.admin("publish", model, "net")
        # Once the self-check is there and idle workers are gone, the next one is the compile's.
        wait_for(lambda: self.server.admin("verify")["files"] == 2)
        for replica in replicas:
            for worker in replica.children():
                os.kill(worker, signal.SIGKILL)
        known = {worker for replica in replicas for worker in replica.children()}

        def new_workers():
            return [(r, worker) for r in replicas for worker in r.children() if worker not in known]

        with ThreadPoolExecutor(REQUESTS) as pool:
            calls = [pool.submit(run, *self.fetch("0", "net"))]
            ((compiler, worker),) = wait_for(new_workers, 0.001)
            os.kill(worker, signal.SIGSTOP)
            calls += [pool.submit(run, *self.fetch(str(i), "net")) for i in range(1, REQUESTS)]
            wait_for(lambda: sum(r.metric("compile_waiters") for r in replicas) == REQUESTS)
            self.assertTrue(all(replica.metric("compile_waiters") for replica in replicas))
            release(compiler, worker)
            for call in calls:
                call.result()
        self.assertEqual(
            {self.plan_of(str(i)).read_bytes() for i in range(REQUESTS)}, {self.true_plan(model)}
        )
        return sum(r.metric("compiles_total") for r in replicas if r.process.poll() is None)

    def test_equal_requests_cause_one_compile(self):
        self.assertEqual(self.crowd_a_compile(lambda _, worker: os.kill(worker, signal.SIGCONT)), 1)

    def test_losing_the_compiling_replica_loses_no_request(self):
        self.assertEqual(self.crowd_a_compile(lambda replica, _: replica.stop()), 1)

    def test_sigterm_lets_a_compile_finish(self):
        def drain(replica, worker):
            self.assertEqual(replica.get("/healthz"), "serving\n")
            replica.process.terminate()
            wait_for(lambda: "draining" in replica.log.read_text())
            os.kill(worker, signal.SIGCONT)
            self.assertEqual(replica.process.wait(), 0)

        self.assertEqual(self.crowd_a_compile(drain), 0)

    def check_outage(self, begin, end):
        self.serve_replicas(1)
        hot, late = self.model(0), self.model(1)
        self.server.admin("publish", hot, "net")
        wait_for(
            lambda: (
                run(*self.fetch("warm", "net"))
                and self.server.admin(
                    "plans", "show", self.server.admin("ls")["plans"][0]["digest"]
                )["self_check"]
                == "ready"
            )
        )
        self.assert_serves("net", hot)
        begin()
        try:
            self.assert_serves("net", hot)
            self.assertEqual(
                attempt("kiln-admin", *self.flags, "publish", late, "late").returncode, 1
            )
            self.assert_serves("net", hot)
        finally:
            end()
        self.assertEqual([tag["name"] for tag in self.server.admin("ls")["tags"]], ["net:latest"])
        self.server.admin("publish", late, "late")
        self.assert_serves("late", late)
        wait_for(lambda: attempt("kiln-admin", *self.flags, "verify").returncode == 0, 1)

    def test_hot_plans_are_served_while_the_database_is_down(self):
        postgres, _ = backing_services()
        self.check_outage(postgres.stop, postgres.start)

    def test_hot_plans_are_served_while_the_database_hangs(self):
        postgres, _ = backing_services()
        self.check_outage(
            lambda: postgres.signal(signal.SIGSTOP), lambda: postgres.signal(signal.SIGCONT)
        )

    def test_hot_plans_are_served_while_s3_is_down(self):
        _, s3 = backing_services()
        self.check_outage(s3.stop, s3.start)

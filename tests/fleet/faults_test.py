import hashlib
import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fixture import FleetTest
from processes import attempt, run

KILLS = 200


class FaultsTest(FleetTest):
    def kill_at_random(self):
        admin = ["kiln-admin", *self.flags]
        published, served, collections = {}, [], []
        done = threading.Event()
        run(*self.fetch("pinner", self.model(10**6)))
        (pinned,) = self.server.admin("plans", "ls")["plans"]
        self.server.admin("plans", "pin", pinned["digest"])

        def publish(seed):
            model = self.model(seed, 32)
            if attempt(*admin, "publish", model, f"net{seed}").returncode == 0:
                published[f"net{seed}"] = model

        def fetch(turn):
            if published:
                name, model = random.choice(list(published.items())[-5:])
                if attempt(*self.fetch(f"board{turn}", name)).returncode == 0:
                    served.append((f"board{turn}", model))

        def evict(_):
            result = attempt(*admin, "gc", "--cache-size=1", "--spare=0")
            collections.append(result.returncode == 0)
            time.sleep(0.1)

        def repeat(action):
            for turn in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
                action(turn)

        moments = random.Random(1)
        with ThreadPoolExecutor() as pool:
            loops = [pool.submit(repeat, action) for action in (publish, fetch, evict)]
            try:
                for _ in range(KILLS):
                    time.sleep(moments.uniform(0, 0.3))
                    self.server.stop()
                    self.server.start()
            finally:
                done.set()
            for loop in loops:
                loop.result()

        print(f"{len(published)} published, {len(served)} served, {sum(collections)} collections")
        self.assertGreater(min(len(published), len(served), sum(collections)), 0)
        for device, model in served:
            self.assertEqual(self.plan_of(device).read_bytes(), self.true_plan(model))
        self.assert_holds(published)
        self.assertEqual(
            self.server.admin("plans", "ls", "--pinned")["plans"][0]["digest"], pinned["digest"]
        )

    def assert_holds(self, published):
        self.assertEqual(self.server.admin("verify")["damaged"], [])
        self.server.admin("export", self.folder / "export")
        versions = {row["name"]: row["model"] for row in self.server.admin("ls")["models"]}
        for name, model in published.items():
            self.assertEqual(
                (self.folder / "export/files" / versions[f"{name}@1"]).read_bytes(),
                model.read_bytes(),
            )

    def test_kills_on_sqlite_and_a_folder(self):
        self.serve()
        self.kill_at_random()

    def test_kills_on_postgresql_and_s3(self):
        self.serve_replicas(1)
        self.kill_at_random()

    def test_a_full_disk(self):
        script = 'mkdir data && mount -t tmpfs -o size=16m none data && exec "$@"'
        self.serve(wrapper=["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"])
        ballast = Path(f"/proc/{self.server.process.pid}/root{self.server.data}/ballast")
        published = {"net": self.model()}
        self.server.admin("publish", published["net"], "net")
        self.assert_serves("net", published["net"])
        # At first only the blob does not fit, and at last not even a row.
        for seed, room in enumerate((2_000_000, 100_000, 0)):
            self.assertIn("No space", attempt("cp", "/dev/zero", ballast, "--sparse=never").stderr)
            run("truncate", f"--size=-{room}", ballast)
            refusal = attempt("kiln-admin", *self.flags, "publish", self.model(seed, 256), "large")
            self.assertRegex(refusal.stderr, "No space|disk is full")
            self.assert_serves("net", published["net"])
        ballast.unlink()
        published["large"] = self.model(0, 256)
        self.server.admin("publish", published["large"], "large")
        self.assert_holds(published)

    def test_damaged_blobs_are_found_and_repaired(self):
        model = self.model()
        self.serve().admin("publish", model, "net")
        self.assert_serves("net", model)
        verify = ["kiln-admin", *self.flags, "verify"]

        def damage(contents):
            (blob,) = self.server.data.rglob(hashlib.sha256(contents).hexdigest() + "*")
            blob.write_bytes(contents[:-1] + bytes([contents[-1] ^ 1]))

        damage(self.stored_plan(model))
        self.assertIn("try --repair", attempt(*verify).stderr)
        self.assertIn("compiled again", run(*verify, "--repair"))
        damage(model.read_bytes())
        self.assertIn("publish the same file again", attempt(*verify, "--repair").stdout)
        self.server.admin("publish", model, "net")
        self.assert_holds({"net": model})
        self.assert_serves("net", model)

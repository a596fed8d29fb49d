import unittest

from fixture import backing_services
from processes import built, run


class ContractTest(unittest.TestCase):
    def test_postgresql_and_s3_pass_what_sqlite_and_a_folder_pass(self):
        postgres, s3 = backing_services()
        storage = {"KILN_TEST_POSTGRES": postgres.url, "KILN_TEST_S3": s3.endpoint}
        print(run(built("tests/service/service_test"), cwd=built("."), env=storage, timeout=1200))

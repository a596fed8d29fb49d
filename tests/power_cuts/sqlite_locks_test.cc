// The seam's own descriptors must not cost SQLite its locks.

#include <fcntl.h>

#include "plan_format/support/open_file.h"
#include "plan_format/support/scratch_folder.h"
#include "plan_format/support/status_matchers.h"
#include "server/storage/database.h"

namespace kiln {
namespace {

// Without the lock, another program would take the log for abandoned, and remove it.
TEST(SqliteLocks, ClosingOneConnectionLeavesAnotherOnesLock) {
  const ScratchFolder folder;
  const SqlConnector connect = SqliteConnector(folder.path() / "db");
  ASSERT_OK_AND_ASSIGN(auto staying, connect());
  ASSERT_OK(staying->RunScript("CREATE TABLE t (n BIGINT)"));
  ASSERT_OK(connect().value()->RunScript("INSERT INTO t VALUES (1)"));

  ASSERT_OK_AND_ASSIGN(const OpenFile probe, OpenFile::Open(folder.path() / "db", O_RDWR));
  const auto is_locked = [&] {
    // This kind of lock conflicts with the process's own too.
    struct flock lock = {.l_type = F_WRLCK};
    EXPECT_EQ(fcntl(probe.descriptor(), F_OFD_GETLK, &lock), 0);
    return lock.l_type != F_UNLCK;
  };
  EXPECT_TRUE(is_locked());
  staying.reset();
  EXPECT_FALSE(is_locked());
}

}  // namespace
}  // namespace kiln

#pragma once

namespace kiln {

// The name of a VFS that changes files only through the Environment. Reads, locks, shared memory
// and temporary files stay with SQLite's own, so other programs may open the same database.
const char* SqliteVfs();

}  // namespace kiln

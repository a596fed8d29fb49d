#include "server/storage/sqlite_vfs.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "plan_format/support/files.h"
#include "plan_format/support/open_file.h"

namespace kiln {
namespace {

// Closing any descriptor of a file ends all the POSIX locks that the process has on it. So the
// connections to a file write through one descriptor, which is closed after the last of them.
struct SharedWriters {
  // Held while a file is opened or closed.
  std::mutex mutex;
  std::map<std::pair<dev_t, ino_t>, std::weak_ptr<OpenFile>> by_inode;
};

SharedWriters& Writers() {
  static auto* const writers = new SharedWriters;
  return *writers;
}

// Null if it cannot be opened.
std::shared_ptr<OpenFile> ShareWriter(const char* path, bool creates) {
  auto& by_inode = Writers().by_inode;
  std::erase_if(by_inode, [](const auto& entry) { return entry.second.expired(); });
  struct stat about {};
  if (stat(path, &about) == 0) {
    const auto known = by_inode.find({about.st_dev, about.st_ino});
    if (known != by_inode.end()) return known->second.lock();
  }
  // In a process that was started without standard streams, what it prints must not land here.
  std::vector<OpenFile> opened;
  do {
    absl::StatusOr<OpenFile> file = OpenFile::Open(path, O_RDWR | (creates ? O_CREAT : 0));
    if (!file.ok()) return nullptr;
    opened.push_back(*std::move(file));
  } while (opened.back().descriptor() <= STDERR_FILENO);
  auto writer = std::make_shared<OpenFile>(std::move(opened.back()));
  if (fstat(writer->descriptor(), &about) != 0) return nullptr;
  by_inode[{about.st_dev, about.st_ino}] = writer;
  return writer;
}

// Each file has its own copy of SQLite's methods, with those replaced that change it.
struct FileMethods : sqlite3_io_methods {
  static const FileMethods& Of(const sqlite3_file* file) {
    return *static_cast<const FileMethods*>(file->pMethods);
  }

  const sqlite3_io_methods* original;
  std::shared_ptr<OpenFile> writer;
  std::filesystem::path folder;
  // The file may be new, or left by a process that died before it synced the folder.
  mutable bool is_name_synced = false;
};

int SqliteCode(const absl::Status& status, int failure) {
  if (status.ok()) return SQLITE_OK;
  return absl::IsResourceExhausted(status) ? SQLITE_FULL : failure;
}

int VfsWrite(sqlite3_file* file, const void* data, int size, sqlite3_int64 offset) {
  const std::string_view bytes(static_cast<const char*>(data), size);
  return SqliteCode(FileMethods::Of(file).writer->WriteAt(offset, bytes), SQLITE_IOERR_WRITE);
}

int VfsTruncate(sqlite3_file* file, sqlite3_int64 size) {
  return SqliteCode(FileMethods::Of(file).writer->Resize(size), SQLITE_IOERR_TRUNCATE);
}

int VfsSync(sqlite3_file* file, int /*flags*/) {
  const FileMethods& methods = FileMethods::Of(file);
  absl::Status status = methods.writer->Sync();
  if (status.ok() && !methods.is_name_synced) {
    status = SyncFolder(methods.folder);
    methods.is_name_synced = status.ok();
  }
  return SqliteCode(status, SQLITE_IOERR_FSYNC);
}

int VfsClose(sqlite3_file* file) {
  const std::lock_guard lock(Writers().mutex);
  const std::unique_ptr<const FileMethods> methods(&FileMethods::Of(file));
  file->pMethods = methods->original;
  return file->pMethods->xClose(file);
}

int VfsOpen(sqlite3_vfs* /*vfs*/, const char* path, sqlite3_file* file, int flags, int* granted) {
  sqlite3_vfs* const own = sqlite3_vfs_find(nullptr);
  if (path == nullptr || (flags & SQLITE_OPEN_DELETEONCLOSE) != 0)
    return own->xOpen(own, path, file, flags, granted);
  const std::lock_guard lock(Writers().mutex);
  // SQLite closes a file that has methods, even if this fails.
  file->pMethods = nullptr;
  std::shared_ptr<OpenFile> writer = ShareWriter(path, (flags & SQLITE_OPEN_CREATE) != 0);
  if (writer == nullptr) return SQLITE_CANTOPEN;
  if (const int code = own->xOpen(own, path, file, flags, granted); code != SQLITE_OK) return code;
  auto* methods = new FileMethods{*file->pMethods, file->pMethods, std::move(writer),
                                  std::filesystem::path(path).parent_path()};
  methods->xWrite = VfsWrite;
  methods->xTruncate = VfsTruncate;
  methods->xSync = VfsSync;
  methods->xClose = VfsClose;
  file->pMethods = methods;
  return SQLITE_OK;
}

int VfsDelete(sqlite3_vfs* /*vfs*/, const char* path, int syncs_folder) {
  return SqliteCode(RemoveFile(path, syncs_folder != 0 ? Sync::kYes : Sync::kNo),
                    SQLITE_IOERR_DELETE);
}

}  // namespace

const char* SqliteVfs() {
  static const char* const name = [] {
    static sqlite3_vfs vfs = *sqlite3_vfs_find(nullptr);
    vfs.zName = "kiln";
    vfs.xOpen = VfsOpen;
    vfs.xDelete = VfsDelete;
    sqlite3_vfs_register(&vfs, /*makeDflt=*/0);
    return vfs.zName;
  }();
  return name;
}

}  // namespace kiln

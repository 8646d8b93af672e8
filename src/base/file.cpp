#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <random>
#include <system_error>

#include "base/draft_file.h"
#include "base/error.h"
#include "base/memory.h"

namespace strop {
namespace {

[[noreturn]] void fail_with_errno(std::string_view action, const std::filesystem::path& path) {
  const std::string reason = std::generic_category().message(errno);
  fail("cannot {} {}: {}", action, path.empty() ? "a file with an empty name" : path.string(), reason);
}

/// A file open for reading.
class InputFile {
 public:
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  explicit InputFile(const std::filesystem::path& path)
      : path_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_ < 0) {
      fail_with_errno("open", path);
    }
  }
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

  /// Fails unless this is a regular file.
  std::size_t size() const {
    struct stat status = {};
    if (fstat(descriptor_, &status) != 0) {
      fail_with_errno("read", path_);
    }
    require(S_ISREG(status.st_mode), "cannot read {}: it is {}", path_.string(),
            S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
    return static_cast<std::size_t>(status.st_size);
  }

 private:
  std::filesystem::path path_;
  int descriptor_;
};

/// Whether a rename would replace a device, a pipe, or a name for an open file such as /dev/stdout.
bool is_stream(const std::filesystem::path& path) {
  std::error_code ignored;
  const std::string folder = std::filesystem::canonical(path.parent_path(), ignored);
  return std::filesystem::is_other(path, ignored) ||
         (std::filesystem::is_symlink(path, ignored) && (folder == "/dev" || folder.starts_with("/proc/")));
}

/// Appends, since a stream may lead to a file that others write too. Errors name `shown`, the file that the
/// caller asked for.
void write_in_place(const std::filesystem::path& path, const std::filesystem::path& shown,
                    const std::function<void(std::ostream&)>& write) {
  std::ofstream stream(path, std::ios::binary | std::ios::app);
  if (stream) {
    write(stream);
    stream.close();
  }
  if (!stream) {
    fail_with_errno("write", shown);
  }
}

}  // namespace

Bytes read_file(const std::filesystem::path& path) {
  const InputFile file(path);
  const std::size_t size = file.size();
  const std::shared_ptr<std::byte> memory = allocate(size);
  std::size_t done = 0;
  while (done < size) {
    const ssize_t count = read(file.descriptor(), memory.get() + done, size - done);
    if (count == 0) {
      break;
    }
    if (count > 0) {
      done += static_cast<std::size_t>(count);
    } else if (errno != EINTR) {
      fail_with_errno("read", path);
    }
  }
  return {{memory.get(), done}, memory};
}

Bytes map_file(const std::filesystem::path& path) {
  const InputFile file(path);
  const std::size_t size = file.size();
  if (size == 0) {
    return {};
  }
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (address == MAP_FAILED) {  // NOLINT(performance-no-int-to-ptr): the system's constant
    fail_with_errno("map", path);
  }
  const std::shared_ptr<void> mapping(address, [size](void* start) { munmap(start, size); });
  return {{static_cast<const std::byte*>(address), size}, mapping};
}

void write_file(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write) {
  if (is_stream(path)) {
    write_in_place(path, path, write);
    return;
  }
  const DraftFile draft(path);
  write_in_place(draft.path(), path, write);
  draft.publish();
}

DraftFile::DraftFile(std::filesystem::path destination)
    : destination_(std::move(destination)),
      path_(fmt::format("{}.{:08x}.partial", destination_.string(), std::random_device()())) {}

DraftFile::~DraftFile() {
  std::error_code ignored;
  std::filesystem::remove(path_, ignored);
}

void DraftFile::publish() const {
  // A private file stays private.
  std::error_code ignored;
  if (const std::filesystem::file_status old = std::filesystem::status(destination_, ignored);
      is_regular_file(old)) {
    std::filesystem::permissions(path_, old.permissions() & std::filesystem::perms::all, ignored);
  }
  if (std::rename(path_.c_str(), destination_.c_str()) != 0) {
    fail_with_errno("write", destination_);
  }
}

}  // namespace strop

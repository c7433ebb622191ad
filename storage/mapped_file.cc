#include "storage/mapped_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/mapping.h"

namespace caffe2_lite {
namespace {

// A process may hold only so many mappings, and a model may have a file for each tensor.
constexpr size_t kSmallestMappedFile = size_t{64} << 10;

struct ClosesFile {
  int descriptor;
  ~ClosesFile() { close(descriptor); }
};

SharedBytes ReadWhole(int descriptor, size_t size, const std::filesystem::path& path) {
  const auto buffer = std::static_pointer_cast<std::byte>(AllocateHost(size));
  for (size_t done = 0; done < size;) {
    const ssize_t count = read(descriptor, buffer.get() + done, size - done);
    if (count < 0 && errno != EINTR) FailOnFile("read", path);
    C2L_CHECK(count != 0, Quoted(path.string()), " shrank while it was read");
    done += std::max<ssize_t>(count, 0);
  }
  return {buffer, size};
}

}  // namespace

SharedBytes MapFile(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) FailOnFile("open", path);
  const ClosesFile closer{descriptor};
  struct stat status = {};
  if (fstat(descriptor, &status) != 0) FailOnFile("read", path);
  C2L_CHECK(S_ISREG(status.st_mode), Quoted(path.string()), " is not a regular file");

  const auto size = static_cast<size_t>(status.st_size);
  const std::optional<SharedBytes> mapped =
      size < kSmallestMappedFile ? std::nullopt : MapOpenFile(descriptor, size, path);
  return mapped ? *mapped : ReadWhole(descriptor, size, path);
}

SharedBytes CopyBytes(std::string_view bytes) {
  const std::shared_ptr<void> copy = AllocateHost(bytes.size());
  std::ranges::copy(bytes, static_cast<char*>(copy.get()));
  return {std::static_pointer_cast<const std::byte>(copy), bytes.size()};
}

void FailOnFile(std::string_view action, const std::filesystem::path& path) {
  const std::string reason = std::generic_category().message(errno);
  Fail("cannot ", action, " ", Quoted(path.string()), ": ", reason);
}

}  // namespace caffe2_lite

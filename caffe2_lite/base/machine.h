// What this process may use of the machine, which in a container is less than there is.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

namespace caffe2_lite {

// A cache line, and the widest vector.
constexpr size_t kAlignment = 64;

constexpr int kMaxThreads = 256;

// The CPUs of the affinity mask, or the cgroup's quota if that is less.
int AvailableCpus();

// The bytes of physical memory, or the cgroup's limit if that is less.
size_t AvailableMemory();

// The tightest limits of the process's cgroups, of either version, and their ancestors.
struct CgroupLimits {
  // `root` holds proc/ and sys/.
  explicit CgroupLimits(const std::filesystem::path& root = "/");

  std::optional<double> cpus;
  std::optional<double> bytes;
};

}  // namespace caffe2_lite

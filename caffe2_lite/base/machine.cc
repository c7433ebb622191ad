#include "caffe2_lite/base/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <thread>

namespace caffe2_lite {
namespace {

namespace fs = std::filesystem;

// The nth number of a file. Nothing if there is no such file, or it has no limit, which is spelt "max" or -1.
std::optional<double> Read(const fs::path& file, int n = 1) {
  std::ifstream in(file);
  double value = 0;
  for (int i = 0; i < n; ++i) in >> value;
  return in && value > 0 ? std::optional(value) : std::nullopt;
}

std::optional<double> Ratio(std::optional<double> quota, std::optional<double> period) {
  return quota && period ? std::optional(*quota / *period) : std::nullopt;
}

void Tighten(std::optional<double>& limit, std::optional<double> other) {
  if (other && (!limit || *other < *limit)) limit = other;
}

const CgroupLimits& OwnCgroups() {
  static const CgroupLimits limits;
  return limits;
}

}  // namespace

// A line is "ID:CONTROLLERS:PATH". In a container the mount may begin anywhere along that path, so every start of it is
// tried.
CgroupLimits::CgroupLimits(const fs::path& root) {
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      const fs::path folder = root / "sys/fs/cgroup" / controllers / group;
      Tighten(cpus, Ratio(Read(folder / "cpu.max"), Read(folder / "cpu.max", 2)));
      Tighten(cpus, Ratio(Read(folder / "cpu.cfs_quota_us"), Read(folder / "cpu.cfs_period_us")));
      Tighten(bytes, Read(folder / "memory.max"));
      Tighten(bytes, Read(folder / "memory.limit_in_bytes"));
      if (group.empty()) break;
    }
  }
}

// A fraction of a CPU is left unused: a thread that is throttled would hold up the others.
int AvailableCpus() {
  cpu_set_t mask;
  const bool is_known = sched_getaffinity(0, sizeof(mask), &mask) == 0;
  const double cpus = is_known ? CPU_COUNT(&mask) : static_cast<int>(std::thread::hardware_concurrency());
  return static_cast<int>(std::clamp<double>(std::min(cpus, OwnCgroups().cpus.value_or(cpus)), 1, kMaxThreads));
}

size_t AvailableMemory() {
  static const double physical =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  static const auto bytes = static_cast<size_t>(std::min(physical, OwnCgroups().bytes.value_or(physical)));
  return bytes;
}

}  // namespace caffe2_lite

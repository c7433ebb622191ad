#include "caffe2_lite/base/machine.h"

#include <gmock/gmock.h>
#include <sched.h>

#include <fstream>
#include <map>
#include <thread>

namespace caffe2_lite {
namespace {

namespace fs = std::filesystem;

CgroupLimits LimitsWith(const std::string& groups, std::map<fs::path, std::string> files) {
  const fs::path root = fs::path(testing::TempDir()) / testing::UnitTest::GetInstance()->current_test_info()->name();
  files["../../../proc/self/cgroup"] = groups;
  for (const auto& [name, text] : files) {
    const fs::path path = (root / "sys/fs/cgroup" / name).lexically_normal();
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  }
  const CgroupLimits limits(root);
  fs::remove_all(root);
  return limits;
}

TEST(CgroupLimits, AreTheTightestOfAGroupAndItsAncestors) {
  const CgroupLimits limits = LimitsWith("0::/pods/ours", {{"pods/cpu.max", "250000 100000"},
                                                           {"pods/memory.max", "4096"},
                                                           {"pods/ours/cpu.max", "max 100000"},
                                                           {"pods/ours/memory.max", "1024"},
                                                           {"pods/theirs/cpu.max", "1000 100000"}});
  EXPECT_EQ(limits.cpus, 2.5);
  EXPECT_EQ(limits.bytes, 1024);
}

TEST(CgroupLimits, OfVersionOneAreFoundWhereAContainerMountsThem) {
  const CgroupLimits limits =
      LimitsWith("4:cpu,cpuacct:/docker/1f\n3:memory:/docker/1f", {{"cpu,cpuacct/cpu.cfs_quota_us", "50000"},
                                                                   {"cpu,cpuacct/cpu.cfs_period_us", "100000"},
                                                                   {"memory/memory.limit_in_bytes", "2048"}});
  EXPECT_EQ(limits.cpus, 0.5);
  EXPECT_EQ(limits.bytes, 2048);
}

TEST(CgroupLimits, MayBeAbsent) {
  const CgroupLimits limits = LimitsWith(
      "1:cpu:/\n0::/", {{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}, {"memory.max", "max"}});
  EXPECT_EQ(limits.cpus, std::nullopt);
  EXPECT_EQ(limits.bytes, std::nullopt);
}

TEST(AvailableCpus, FollowTheAffinity) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(AvailableCpus(), 1);
  }).join();
}

}  // namespace
}  // namespace caffe2_lite

#pragma once

#include <filesystem>
#include <span>

#include "caffe2_lite/profile.h"

namespace caffe2_lite::cli {

struct Interval {
  Profile::Clock::time_point start;
  Profile::Clock::time_point end;
};

// Writes Chrome's trace format, which Perfetto opens: a slice for each run, and inside it one for each of the profile's
// events. Runs of which the profile has kept nothing are left out.
void WriteTrace(const Profile& profile, std::span<const Interval> runs, const std::filesystem::path& path);

}  // namespace caffe2_lite::cli

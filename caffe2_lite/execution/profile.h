#pragma once

#include "caffe2_lite/profile.h"

namespace caffe2_lite {

struct Node;

struct ProfileAccess {
  // Counts the time from `start` until now.
  static void Record(Profile& profile, const Node& node, Profile::Clock::time_point start);
};

}  // namespace caffe2_lite

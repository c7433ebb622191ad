#include "caffe2_lite/execution/profile.h"

#include "caffe2_lite/graph/graph.h"

namespace caffe2_lite {

void ProfileAccess::Record(Profile& profile, const Node& node, Profile::Clock::time_point start) {
  const Profile::Clock::time_point end = Profile::Clock::now();
  std::vector<Profile::Entry>& entries = profile.entries_;
  size_t& index = profile.index_.try_emplace(&node, entries.size()).first->second;
  // A Profile may outlive a Program, whose nodes' addresses are then used again.
  if (index == entries.size() || entries[index].type != node.type() || entries[index].name != node.origin.name) {
    index = entries.size();
    entries.push_back({node.type(), node.origin.name});
  }
  entries[index].calls += 1;
  entries[index].seconds += std::chrono::duration<double>(end - start).count();
  if (profile.events_.size() < profile.max_events_) profile.events_.push_back({index, start, end});
}

}  // namespace caffe2_lite

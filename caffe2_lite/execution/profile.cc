#include "caffe2_lite/execution/profile.h"

#include "caffe2_lite/graph/graph.h"

namespace caffe2_lite {

void Profile::Record(const Node& node, Clock::time_point start) {
  const Clock::time_point end = Clock::now();
  const auto [found, added] = index_.try_emplace(&node, entries_.size());
  if (added) entries_.push_back({node.type(), node.origin.name});
  Entry& entry = entries_[found->second];
  entry.calls += 1;
  entry.seconds += std::chrono::duration<double>(end - start).count();
  if (events_.size() < max_events_) events_.push_back({found->second, start, end});
}

}  // namespace caffe2_lite

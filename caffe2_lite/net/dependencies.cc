#include "caffe2_lite/net/dependencies.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace caffe2_lite {

std::vector<size_t> OpsNeededFor(const Net& net, std::span<const std::string> feeds,
                                 std::span<const std::string> fetches) {
  std::unordered_set<std::string> cuts(feeds.begin(), feeds.end());
  std::unordered_set<std::string> wanted(fetches.begin(), fetches.end());
  std::vector<size_t> needed;
  for (size_t position = net.ops.size(); position-- > 0;) {
    bool is_needed = false;
    for (const std::string& name : net.ops[position].outputs) {
      const bool is_cut = cuts.erase(name) > 0;
      is_needed |= wanted.erase(name) > 0 && !is_cut;
    }
    if (!is_needed) continue;
    needed.push_back(position);
    for (std::string& name : ReadNames(net.ops[position])) wanted.insert(std::move(name));
  }
  std::ranges::reverse(needed);
  return needed;
}

// The earlier run has left only the last value of each name. So where an operator reads or writes one that is written
// more than once, all its writers run again.
std::vector<size_t> OpsAffectedBy(const Net& net, std::span<const size_t> changed) {
  std::unordered_map<std::string, std::vector<size_t>> readers;
  std::unordered_map<std::string, std::vector<size_t>> writers;
  for (size_t position = 0; position < net.ops.size(); ++position) {
    for (const std::string& name : ReadNames(net.ops[position])) readers[name].push_back(position);
    for (const std::string& name : net.ops[position].outputs) {
      if (!name.empty()) writers[name].push_back(position);
    }
  }
  std::vector<size_t> affected;
  std::vector<bool> is_affected(net.ops.size());
  const auto add = [&](std::span<const size_t> positions) {
    for (const size_t position : positions) {
      if (!is_affected[position]) affected.push_back(position);
      is_affected[position] = true;
    }
  };
  add(changed);
  for (size_t next = 0; next < affected.size();) {
    const Op& op = net.ops[affected[next++]];
    for (const std::string& name : op.outputs) {
      add(readers[name]);
      add(writers[name]);
    }
    for (const std::string& name : ReadNames(op)) {
      if (writers[name].size() > 1) add(writers[name]);
    }
  }
  std::ranges::sort(affected);
  return affected;
}

}  // namespace caffe2_lite

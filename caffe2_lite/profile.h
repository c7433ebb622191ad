#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

namespace caffe2_lite {

// Time spent in each operator, as it stands after rewrites, by the calls that name this in their RunOptions. An
// operator's time includes its subnets'. It is for one call at a time.
class Profile {
 public:
  using Clock = std::chrono::steady_clock;

  struct Entry {
    std::string type;
    std::string name;
    int64_t calls = 0;
    double seconds = 0;
  };

  // One run of one operator.
  struct Event {
    size_t entry;
    Clock::time_point start;
    Clock::time_point end;
  };

  // It keeps that many events, the first ones.
  explicit Profile(size_t max_events = 0) : max_events_(max_events) {}

  // In order of first run.
  const std::vector<Entry>& entries() const { return entries_; }
  const std::vector<Event>& events() const { return events_; }

 private:
  friend struct ProfileAccess;

  size_t max_events_;
  std::vector<Event> events_;
  std::vector<Entry> entries_;
  std::unordered_map<const void*, size_t> index_;
};

}  // namespace caffe2_lite

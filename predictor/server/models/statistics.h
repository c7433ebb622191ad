// What a version of a model has done, in the terms of Triton's statistics.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>

#include "predictor/server/http/message.h"

namespace caffe2_lite::server {

// How often something has happened, and how long that took in all.
struct Tally {
  void Add(Clock::duration duration) {
    ++count;
    time += duration;
  }

  uint64_t count = 0;
  Clock::duration time = {};
};

// Joining the requests of a batch, the call, and splitting and encoding its results.
template <class T>
struct Phases {
  T input = {};
  T infer = {};
  T output = {};
};

enum class Failure : uint8_t { kRejected, kCancelled, kBackend, kOther };

struct Counts {
  Tally success;
  Tally fail;
  std::array<uint64_t, 4> failures = {};  // By Failure.
  Tally queue;
  Phases<Tally> compute;
  uint64_t rows = 0;
  uint64_t executions = 0;
  std::map<int64_t, Phases<Tally>> batches;  // By their rows.
  std::chrono::system_clock::time_point last_request = {};
};

// Thread-safe.
class Statistics {
 public:
  void AddSuccess(int64_t rows, Clock::duration whole, Clock::duration queue, const Phases<Clock::duration>& compute) {
    const std::scoped_lock lock(mutex_);
    counts_.success.Add(whole);
    counts_.queue.Add(queue);
    Add(compute, counts_.compute);
    counts_.rows += rows;
    counts_.last_request = std::chrono::system_clock::now();
  }

  void AddFailure(Failure reason, Clock::duration whole) {
    const std::scoped_lock lock(mutex_);
    counts_.fail.Add(whole);
    ++counts_.failures[static_cast<size_t>(reason)];
  }

  void AddExecution(int64_t rows, const Phases<Clock::duration>& compute) {
    constexpr size_t kMostBatchSizes = 1024;  // Clients choose them.
    const std::scoped_lock lock(mutex_);
    ++counts_.executions;
    if (counts_.batches.size() < kMostBatchSizes || counts_.batches.contains(rows)) Add(compute, counts_.batches[rows]);
  }

  Counts counts() const {
    const std::scoped_lock lock(mutex_);
    return counts_;
  }

  std::atomic<size_t> waiting = 0;

 private:
  static void Add(const Phases<Clock::duration>& times, Phases<Tally>& tallies) {
    tallies.input.Add(times.input);
    tallies.infer.Add(times.infer);
    tallies.output.Add(times.output);
  }

  mutable std::mutex mutex_;
  Counts counts_;
};

}  // namespace caffe2_lite::server

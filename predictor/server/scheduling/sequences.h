// The open sequences of all models: a Stream for each sequence_id. Thread-safe.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/stream.h"
#include "predictor/server/models/served_model.h"

namespace caffe2_lite::server {

// A step that is refused leaves the state as it was, and can be sent again. The steps that were waiting behind it are
// refused too, since they were meant for the state after it. A sequence stays with the version that it began on.
class Sequences {
 public:
  class Turn;

  // Once their states hold `max_bytes` together, no sequence may begin, and none whose state grows may go on.
  Sequences(size_t max_count, size_t max_bytes) : max_count_(max_count), max_bytes_(max_bytes), states_(max_bytes) {}

  // Keeps the sequence from expiring until the Turn is destroyed. Throws if a limit is reached, or if the step does not
  // start a sequence and none is open.
  std::unique_ptr<Turn> Join(const std::shared_ptr<ServedModel>& model, const SequenceStep& step);

  // These free the sequences that have no Turn, and have been idle for too long or belong to none of these models.
  void Expire();
  void EndAllBut(const std::set<std::string>& models);

  // Null unless a sequence is on that version.
  std::shared_ptr<ServedModel> FindModel(const std::string& name, int64_t version) const;

  size_t size() const;

 private:
  using Key = std::tuple<std::string, SequenceId>;

  // Turns are numbered from 1 as they join, and 0 is none.
  struct Sequence {
    std::shared_ptr<ServedModel> model = {};  // Of the last start that has joined.
    std::set<uint64_t> turns = {};            // Those that live.
    uint64_t last_joined = 0;
    uint64_t last_start = 0;
    uint64_t last_taken = 0;  // The one that has left the state as it is.
    uint64_t opener = 0;      // The start from which that state comes, while the sequence is open.
    bool is_growing = false;
    Clock::time_point expiry = {};
    // Only the Turn that runs uses these, without the lock.
    std::optional<Stream> stream = {};
    Reservation memory = {};
  };
  using Table = std::map<Key, Sequence>;

  void EraseIdle(FunctionRef<bool(const Sequence&)> is_over);

  const size_t max_count_;
  const size_t max_bytes_;
  MemoryPool states_;
  mutable std::mutex mutex_;
  Table table_;
};

// One request's claim on its sequence. The Turns of a sequence must run one at a time, in their order.
class Sequences::Turn {
 public:
  // Needs the lock.
  Turn(Sequences& owner, Table::iterator sequence, const SequenceStep& step);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

  const std::shared_ptr<ServedModel>& model() const { return model_; }
  // The same for the Turns of one sequence.
  const void* identity() const { return &*sequence_; }

  // After an error the state is as it was.
  Results Call(std::span<const NamedBlob> inputs, const RunOptions& options);
  // For when the state has moved on but the client cannot be told.
  void End();

 private:
  void CheckState() const;
  void Commit(bool stays_open);

  Sequences& owner_;
  const Table::iterator sequence_;
  const std::shared_ptr<ServedModel> model_;
  const uint64_t number_;
  const uint64_t start_;  // That of the start which it follows, or is.
  const uint64_t ahead_;  // That of the last Turn that was still unanswered as it joined.
  const bool is_end_;
};

}  // namespace caffe2_lite::server

// The open sequences of all models: a Stream for each sequence_id. Thread-safe.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>

#include "caffe2_lite/stream.h"
#include "predictor/server/models/served_model.h"

namespace caffe2_lite::server {

// A sequence opens and ends as its requests succeed, so one that is refused changes nothing and can be sent again. It
// stays with the version that it began on.
class Sequences {
 public:
  class Turn;

  // `max_bytes` bounds their states together. Each request may pass it by what it adds.
  Sequences(size_t max_count, size_t max_bytes) : max_count_(max_count), max_bytes_(max_bytes), states_(max_bytes) {}

  // Keeps the sequence from expiring until the Turn is destroyed. Throws if there are too many, or if the step does not
  // start one and none is open.
  std::unique_ptr<Turn> Join(const std::shared_ptr<ServedModel>& model, const SequenceStep& step);

  // Frees those that have been idle for too long.
  void Expire();

  // Null unless a sequence is on that version.
  std::shared_ptr<ServedModel> FindModel(const std::string& name, int64_t version) const;

  size_t size() const;

 private:
  using Key = std::tuple<std::string, SequenceId>;

  struct Sequence {
    std::shared_ptr<ServedModel> model = {};
    bool is_open = false;
    int turns = 0;
    Clock::time_point expiry = {};
    // Only the Turn that runs uses these.
    std::optional<Stream> stream = {};
    Reservation memory = {};
  };
  using Table = std::map<Key, Sequence>;

  const size_t max_count_;
  const size_t max_bytes_;
  MemoryPool states_;
  mutable std::mutex mutex_;
  Table table_;
};

// One request's claim on its sequence. The Turns of a sequence must run one at a time.
class Sequences::Turn {
 public:
  Turn(Sequences& owner, Table::iterator sequence, std::shared_ptr<ServedModel> model, const SequenceStep& step);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

  const std::shared_ptr<ServedModel>& model() const { return model_; }
  // The same for the Turns of one sequence.
  const void* identity() const { return &*sequence_; }

  // After an error the sequence is as it was.
  Results Call(std::span<const NamedBlob> inputs, const RunOptions& options);
  // For when the state has moved on but the client cannot be told.
  void End();

 private:
  void Commit(bool is_open);

  Sequences& owner_;
  const Table::iterator sequence_;
  const std::shared_ptr<ServedModel> model_;
  const bool is_start_;
  const bool is_end_;
};

}  // namespace caffe2_lite::server

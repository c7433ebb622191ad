#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "predictor/server/http/listener.h"
#include "predictor/server/models/served_model.h"
#include "predictor/server/scheduling/sequences.h"

namespace caffe2_lite::server {

// An inference request that has been checked, until it is answered.
struct Job {
  // A sequence that has ended is gone before its client can begin another.
  void Answer(Response response) {
    turn.reset();
    reply(std::move(response));
  }

  // Answers with an error, and counts that.
  void Refuse(Failure reason, const std::exception& error) {
    model->statistics.AddFailure(reason, Clock::now() - arrival);
    Answer(ErrorResponse(error));
  }

  std::shared_ptr<ServedModel> model;
  InferRequest request;
  BoundCall call;
  std::string form;                       // See RowCheck.
  std::unique_ptr<Sequences::Turn> turn;  // Null unless it belongs to a sequence.
  const void* sequence = nullptr;         // Its identity, which outlasts it.
  Reply reply;

  Clock::time_point arrival;
  Clock::time_point enqueued;
  Clock::time_point latest_start;
  Clock::time_point deadline;
  std::atomic<bool> is_cancelled = false;
  std::atomic<bool> is_batch_cancelled = false;  // Of the first job in a batch: all of them are.
};

// Jobs of one model and one form, or a single one.
using Batch = std::vector<std::shared_ptr<Job>>;

inline size_t InputBytes(const BoundCall& call) {
  size_t bytes = 0;
  for (const NamedBlob& input : call.inputs) bytes += input.blob.tensor().nbytes();
  return bytes;
}

}  // namespace caffe2_lite::server

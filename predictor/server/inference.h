// Takes inference requests from their bodies to their responses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "predictor/server/models/repository.h"
#include "predictor/server/scheduling/executor.h"
#include "predictor/server/scheduling/scheduler.h"

namespace caffe2_lite::server {

class Inference {
 public:
  // Requests and responses have a pool each, so that those that wait cannot leave none for those that have run.
  Inference(const Repository& repository, Sequences& sequences, MemoryPool& requests, MemoryPool& responses, int slots,
            Scheduler::Post post);

  // Throws if there is no such model. Any other fault is the response.
  Pending Begin(const std::string& name, std::optional<int64_t> version, const Request& request, const Reply& reply);

 private:
  std::shared_ptr<ServedModel> FindModel(const std::string& name, std::optional<int64_t> version) const;
  void SubmitStep(const std::shared_ptr<Job>& job, std::optional<int64_t> version);
  void Submit(const std::shared_ptr<Job>& job);

  const Repository& repository_;
  Sequences& sequences_;
  MemoryPool& requests_;
  CallMemory call_memory_;
  Executor executor_;
  Scheduler scheduler_;
  std::mutex step_order_;  // Steps enter their queue in the order in which they join their sequence.
};

}  // namespace caffe2_lite::server

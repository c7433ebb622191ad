// A model as its clients see it: what the model declares, narrowed by its configuration.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "caffe2_lite/predictor.h"
#include "predictor/server/models/config.h"
#include "predictor/server/protocol/infer_request.h"
#include "predictor/server/protocol/infer_response.h"

namespace caffe2_lite::server {

// The call that a request asks for. Its names lie in the request and in the Interface.
struct BoundCall {
  std::vector<NamedBlob> inputs;
  std::vector<std::string> fetch;  // Empty for all of the model's outputs.
  int64_t rows = 1;                // Along the batch axis, if there is one.
};

class Interface {
 public:
  // Throws if the configuration contradicts the model, or the model needs an input that the protocol cannot carry.
  Interface(Predictor predictor, ModelConfig config);

  // Checks the request, and lists all outputs in one that names none. Throws if it does not fit.
  BoundCall Bind(InferRequest& request) const;

  // The request that a body without JSON stands for: the bytes of the model's one input.
  InferRequest ReadRaw(std::string_view body, MemoryPool& pool) const;

  // A result as it is sent. What that takes besides the result is added to `scratch`.
  OutputTensor Present(const RequestedOutput& output, const Tensor& result, bool prefers_binary,
                       Reservation& scratch) const;

  // A request whose free sizes are `size`, but for those of a first axis, which are 1. Throws if an input's type or
  // rank is unknown.
  InferRequest MakeUpRequest(int64_t size) const;

  // Whether the first size of every port is free, and the configuration does not describe them without such an axis.
  bool CouldHaveBatchAxis() const;
  void AssumeBatchAxis() { has_batch_axis_ = true; }
  bool has_batch_axis() const { return has_batch_axis_; }

  const ModelConfig& config() const { return config_; }
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  // The model's outputs that the protocol cannot carry.
  const std::vector<std::string>& omitted() const { return omitted_; }

 private:
  void ListInputs();
  void ListOutputs();
  void BindInputs(const InferRequest& request, BoundCall& call) const;
  void BindOutputs(InferRequest& request, BoundCall& call) const;
  void BindStep(const SequenceStep& step, BoundCall& call) const;

  Predictor predictor_;
  ModelConfig config_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<std::string> omitted_;
  bool has_batch_axis_;
};

// A sequence of maps, which is what a classifier's ZipMap gives, becomes a matrix with a row of values for each. Throws
// for any other blob that is no tensor.
Tensor ToTensor(std::string_view name, Blob blob);

}  // namespace caffe2_lite::server

// Imports an ONNX model and runs it.
#include <onnx/onnx_pb.h>

#include "onnx_import/tensor_proto.h"
#include "tests/fuzz/harness/attempt.h"
#include "tests/fuzz/harness/run_model.h"
#include "tests/fuzz/mutation/bytes.h"
#include "tests/fuzz/mutation/graphs.h"

namespace caffe2_lite::fuzz {
namespace {

// Takes out the initializers that are inputs too, and declares those inputs to suit them. Left in, they would be folded
// at load.
BlobMap TakeFeeds(onnx::GraphProto& graph) {
  BlobMap feeds;
  auto& initializers = *graph.mutable_initializer();
  for (onnx::ValueInfoProto& input : *graph.mutable_input()) {
    const auto found = std::ranges::find(initializers, input.name(), &onnx::TensorProto::name);
    if (found == initializers.end() || input.has_type()) continue;
    feeds.emplace(input.name(), FromOnnx(*found));
    onnx::TypeProto::Tensor& type = *input.mutable_type()->mutable_tensor_type();
    type.set_elem_type(found->data_type());
    onnx::TensorShapeProto& shape = *type.mutable_shape();
    for (const int64_t size : found->dims()) shape.add_dim()->set_dim_value(size);
    initializers.erase(found);
  }
  return feeds;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  onnx::ModelProto model;
  BlobMap feeds;
  if (model.ParseFromArray(data, static_cast<int>(size))) Attempt([&] { feeds = TakeFeeds(*model.mutable_graph()); });
  if (RunBothWays(feeds.empty() ? std::string(AsText(data, size)) : model.SerializeAsString(), feeds))
    RememberOnnx(AsText(data, size));
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  Dice dice(seed);
  return Deliver(dice.OneIn(30) ? "" : MutateOnnx(AsText(data, size), dice), data, size, max_size);
}

}  // namespace caffe2_lite::fuzz

#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "caffe2_lite/files/file_set.h"
#include "onnx_import/tensor_proto.h"

namespace caffe2_lite {

// In Caffe2's archives: the file that holds the model, and the raw_data of a tensor whose bytes are in a file that has
// the tensor's name.
constexpr std::string_view kModelProtoFile = "__MODEL_PROTO";
constexpr std::string_view kExternalMarker = "__EXTERNAL";

// Finds the elements of a model's tensors: in the model's own bytes, or in the files beside it.
class TensorStore {
 public:
  // `files` is null for a model that has no folder.
  TensorStore(ByteRange model, FileSet* files) : model_(std::move(model)), files_(files) {}

  // The serialised model with the position of each tensor's raw_data in their place.
  std::string Outline() const;

  // Takes a tensor of the outline. A large result stays in its file: see WeightFromBytes.
  Tensor Read(const onnx::TensorProto& detached) const;

 private:
  FileSet& FilesFor(const std::string& name) const;
  bool IsMarked(const onnx::TensorProto& proto, const ByteRange& raw_data) const;
  ByteRange ReadMarked(const onnx::TensorProto& proto) const;
  ByteRange ReadExternalData(const onnx::TensorProto& proto) const;

  ByteRange model_;
  FileSet* files_;
};

}  // namespace caffe2_lite

#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "onnx_import/tensor_proto.h"
#include "storage/file_set.h"

namespace caffe2_lite {

// In Caffe2's archives: the file that holds the model, and the raw_data of a tensor whose bytes are in a file that has
// the tensor's name.
constexpr std::string_view kModelProtoFile = "__MODEL_PROTO";
constexpr std::string_view kExternalMarker = "__EXTERNAL";

// Finds the elements of a model's tensors: in the model's own bytes, or in the files beside it.
class TensorStore {
 public:
  // `files` is null for a model that has no folder.
  TensorStore(SharedBytes model, FileSet* files) : model_(std::move(model)), files_(files) {}

  // Takes a serialised TensorProto inside the model, and returns it with the position of its raw_data in their place.
  std::string Detach(std::string_view tensor) const;

  // Takes what Detach returned, parsed. The result shares the memory of its file if it can.
  Tensor Read(const onnx::TensorProto& detached) const;

 private:
  FileSet& FilesFor(const std::string& name) const;
  bool IsMarked(const onnx::TensorProto& proto, const SharedBytes& raw_data) const;
  SharedBytes ReadMarked(const onnx::TensorProto& proto) const;
  SharedBytes ReadExternalData(const onnx::TensorProto& proto) const;

  SharedBytes model_;
  FileSet* files_;
};

}  // namespace caffe2_lite

// Tensors on disk, in any of their formats.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

struct NamedTensor {
  std::string name;  // Empty if the file gives none.
  Tensor tensor;
};

// Reads the array of a .npy file, the arrays of a .npz file, or an ONNX TensorProto. The kind is told by the content.
// The result is never empty. Tensors may be mapped from the file.
std::vector<NamedTensor> ReadTensorFile(const std::filesystem::path& path);

enum class TensorFormat : uint8_t { kNpy, kPb, kJson };

// The content of a file that holds one tensor. Throws if the format cannot hold it exactly.
std::string EncodeTensorFile(const NamedTensor& named, TensorFormat format);

}  // namespace caffe2_lite

// Tensors and other blobs on disk, in any of their formats.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "caffe2_lite/blob.h"
#include "caffe2_lite/value_info.h"

namespace caffe2_lite {

struct StoredBlob {
  std::string name;  // Empty if the file gives none.
  Blob blob;
};

// Reads the array of a .npy file, the arrays of a .npz file, or an ONNX message. The kind is told by the content. A
// message is a TensorProto, unless `declared` is a sequence, a map or an optional. The result is never empty. Tensors
// may be mapped from the file.
std::vector<StoredBlob> ReadTensorFile(const std::filesystem::path& path, const ValueInfo* declared = nullptr);

// The sequence, map or optional among `candidates` whose message, with its name, is in the file. Otherwise null.
const ValueInfo* FindDeclarationOf(const std::filesystem::path& path, std::span<const ValueInfo> candidates);

enum class TensorFormat : uint8_t { kNpy, kPb, kJson };

// The content of a file that holds one blob. Throws if the format cannot hold it exactly. `declared` may be null.
std::string EncodeTensorFile(const StoredBlob& stored, TensorFormat format, const ValueInfo* declared);

}  // namespace caffe2_lite

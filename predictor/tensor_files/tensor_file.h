// Tensors and other blobs on disk, in any of their formats.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "caffe2_lite/blob.h"
#include "caffe2_lite/memory/byte_range.h"
#include "caffe2_lite/value_info.h"

namespace caffe2_lite {

struct StoredBlob {
  std::string name;  // Empty if the file gives none.
  Blob blob;
};

// What a model takes. It gives text its element type and shape, and says which kind of message a .pb file is.
struct Wanted {
  // Nothing if the model has no such blob.
  std::optional<ValueInfo> Find(const std::string& name) const { return named ? named(name) : std::nullopt; }

  ValueInfo unnamed = {};  // For a blob that the file does not name.
  std::function<std::optional<ValueInfo>(const std::string&)> named = {};
  std::vector<ValueInfo> columns = {};  // What a table with all these names in its header gives, a column each.
};

// Reads .npy, .npz, an ONNX message, JSON or CSV, and tells which by the content. The result is never empty. Tensors
// may share the memory of `file`.
std::vector<StoredBlob> DecodeTensorFile(const SharedBytes& file, const Wanted& wanted);

// The same from a path, which errors then name. `declared` may be null.
std::vector<StoredBlob> ReadTensorFile(const std::filesystem::path& path, const ValueInfo* declared = nullptr);

// Whether the file is a zip archive of nothing but .npy files.
bool IsNpz(const ByteRange& file);

// The sequence, map or optional among `candidates` whose message, with its name, is in the file. Otherwise null.
const ValueInfo* FindDeclarationOf(const SharedBytes& file, std::span<const ValueInfo> candidates);

enum class TensorFormat : uint8_t { kNpy, kPb, kJson };

// The content of a file that holds one blob. Throws if the format cannot hold it exactly. `declared` may be null.
std::string EncodeTensorFile(const StoredBlob& stored, TensorFormat format, const ValueInfo* declared);

}  // namespace caffe2_lite

// Finding the model in a file, a folder or a buffer.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "caffe2_lite/error.h"
#include "caffe2_lite/files/file_set.h"
#include "caffe2_lite/options.h"
#include "predictor/model_files/net_files.h"

namespace caffe2_lite {

// An entry of the archives that we write, with the number of their layout. Without it, the layout is Caffe2's,
// number 1.
constexpr std::string_view kArchiveVersionFile = "__FORMAT_VERSION";
constexpr int kArchiveVersion = 1;

void AddArchiveVersion(ZipWriter& zip);

// An ONNX model or a pair of nets, not yet parsed.
struct ModelSource {
  std::unique_ptr<FileSet> files;  // Null for an ONNX model in a buffer.
  ByteRange onnx = {};             // The ModelProto, unless these are nets.
  const NetFiles* nets = nullptr;
  std::filesystem::path path = {};  // The file that holds the graph, if that is on disk by itself.

  // See ImportOnnx for `problems`.
  NetPair Load(const Options& options, std::vector<Error>* problems = nullptr) const;
};

// These throw if there is no model, and say what is there instead where they can tell.
ModelSource FindModel(const std::filesystem::path& path, FileAccess access);
ModelSource FindModel(const ByteRange& bytes);

// The file that holds the graph, of the model that a folder or an archive stands for.
std::optional<std::string> ChooseGraphFile(const FileSet& files);

// Whether ChooseGraphFile prefers the first name to the second.
bool Precedes(std::string_view first, std::string_view second);

}  // namespace caffe2_lite

// Finding models on disk, and noticing that they have changed.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace caffe2_lite::server {

// A stamp is a text that changes whenever one of some files does.
struct VersionFiles {
  std::filesystem::path path;  // A folder, or the one file that is served.
  std::string stamp;

  bool operator==(const VersionFiles&) const = default;
};

struct ModelFiles {
  std::optional<std::filesystem::path> folder;  // Where its configuration would be.
  std::string stamp;                            // Of the configuration and the labels.
  std::map<int64_t, VersionFiles> versions;
  std::string problem = {};  // Why it could not be looked at.

  bool operator==(const ModelFiles&) const = default;
};

// The models at a path, which is one of these:
//
//   ROOT/NAME/VERSION/...  a repository
//   NAME/VERSION/...       one model of a repository
//   NAME/model.onnx        a folder that Predictor loads, or its model.onnx, as version 1
//   NAME.onnx              any other file that Predictor loads, as version 1
//
// A name that begins with a dot is passed over.
class Layout {
 public:
  // Settles which of those it is. Throws if there is nothing.
  explicit Layout(const std::filesystem::path& path);

  // By their names. Throws if the path cannot be read.
  std::map<std::string, ModelFiles> Scan() const;

  // The message with paths that begin at the models' names, or else only name a file.
  std::string WithoutPaths(std::string_view message) const;

 private:
  enum class Kind : uint8_t { kRepository, kVersions, kFolder, kFile };

  std::filesystem::path path_;
  Kind kind_;
};

// What Predictor::Load is given for a version. `model_file` is the configuration's choice, or empty.
std::filesystem::path ModelPath(const VersionFiles& version, const std::string& model_file);

// A version's number, which is written in digits without a leading zero.
std::optional<int64_t> ParseVersion(std::string_view text);

}  // namespace caffe2_lite::server

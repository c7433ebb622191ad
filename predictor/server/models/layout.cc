#include "predictor/server/models/layout.h"

#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <system_error>
#include <vector>

#include "caffe2_lite/base/check.h"
#include "predictor/server/models/config.h"

namespace caffe2_lite::server {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDefaultFile = "model.onnx";

// Sorted.
std::vector<fs::path> List(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator(); entry.increment(error)) {
    if (!entry->path().filename().string().starts_with('.')) paths.push_back(entry->path());
  }
  C2L_CHECK(!error, "cannot list ", Quoted(folder.string()), ": ", error.message());
  std::ranges::sort(paths);
  return paths;
}

bool IsFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool IsVersion(const fs::path& path) { return ParseVersion(path.filename().string()) && IsFolder(path); }

bool HasVersions(const fs::path& folder) try {
  return std::ranges::any_of(List(folder), IsVersion);
} catch (const Error&) {
  return false;
}

bool LooksLikeModel(const fs::path& file) {
  const fs::path extension = file.extension();
  return !IsFolder(file) && file.filename() != kConfigFile &&
         (extension == ".onnx" || extension == ".zip" || extension == ".pb" || extension == ".pbtxt" ||
          file.filename() == "__MODEL_PROTO");
}

// Links are followed, so the depth is what ends a cycle of them.
std::string StampOf(const fs::path& path, int depth = 3) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return {};
  std::string stamp = path.filename();
  if (!S_ISDIR(status.st_mode)) {
    return stamp + StrCat('/', status.st_ino, '/', status.st_size, '/', status.st_ctim.tv_sec, '.',
                          status.st_ctim.tv_nsec, '/');
  }
  for (const fs::path& inner : depth > 0 ? List(path) : std::vector<fs::path>())
    stamp += '/' + StampOf(inner, depth - 1);
  return stamp;
}

ModelFiles ScanVersions(const fs::path& folder) try {
  ModelFiles files = {folder, {}, {}};
  for (const fs::path& path : List(folder)) {
    if (IsVersion(path)) {
      files.versions[*ParseVersion(path.filename().string())] = {path, StampOf(path)};
    } else if (!IsFolder(path)) {
      files.stamp += StampOf(path);
    }
  }
  return files;
} catch (const Error& error) {
  return {folder, {}, {}, error.what()};
}

// With the names that exporters give to its external data.
std::string StampOfFile(const fs::path& file) {
  return StampOf(file) + StampOf(file.string() + ".data") + StampOf(file.string() + "_data");
}

// A quoted text that begins with a slash may as well be a blob's name.
bool IsPathHere(const fs::path& text) {
  return text.is_absolute() && text.has_relative_path() && IsFolder(text.root_path() / *text.relative_path().begin());
}

}  // namespace

Layout::Layout(const fs::path& path) : path_(fs::absolute(path).lexically_normal()), kind_(Kind::kRepository) {
  if (!path_.has_filename()) path_ = path_.parent_path();
  std::error_code error;
  const fs::file_status status = fs::status(path_, error);
  C2L_CHECK(!error, "cannot open ", Quoted(path.string()), ": ", error.message());
  if (!fs::is_directory(status)) {
    kind_ = Kind::kFile;
    return;
  }
  const std::vector<fs::path> entries = List(path_);
  if (std::ranges::any_of(entries, HasVersions)) return;
  if (std::ranges::any_of(entries, IsVersion)) {
    kind_ = Kind::kVersions;
  } else if (std::ranges::any_of(entries, LooksLikeModel)) {
    kind_ = Kind::kFolder;
  }
}

std::map<std::string, ModelFiles> Layout::Scan() const {
  if (kind_ == Kind::kVersions) return {{path_.filename(), ScanVersions(path_)}};
  if (kind_ == Kind::kFolder) return {{path_.filename(), {path_, {}, {{1, {path_, StampOf(path_, 1)}}}}}};
  if (kind_ == Kind::kFile) {
    const bool takes_folders_name = path_.filename() == kDefaultFile && path_.parent_path().has_filename();
    return {{takes_folders_name ? path_.parent_path().filename() : path_.stem(),
             {{}, {}, {{1, {path_, StampOfFile(path_)}}}}}};
  }
  std::map<std::string, ModelFiles> models;
  for (const fs::path& folder : List(path_)) {
    if (IsFolder(folder)) models[folder.filename()] = ScanVersions(folder);
  }
  return models;
}

std::string Layout::WithoutPaths(std::string_view message) const {
  const fs::path base = kind_ == Kind::kRepository ? path_ : path_.parent_path();
  std::string rest;
  for (size_t open = message.find("\"/"); open != std::string_view::npos; open = message.find("\"/")) {
    const size_t close = std::min(message.find('"', open + 1), message.size());
    fs::path text = message.substr(open + 1, close - open - 1);
    if (IsPathHere(text)) {
      const fs::path inside = text.lexically_relative(base);
      text = *inside.begin() != ".." ? inside : text.filename();
    }
    rest += StrCat(message.substr(0, open + 1), text.string());
    message.remove_prefix(close);
  }
  return rest += message;
}

fs::path ModelPath(const VersionFiles& version, const std::string& model_file) {
  if (!IsFolder(version.path)) return version.path;
  if (!model_file.empty()) return version.path / model_file;
  if (IsFolder(version.path / kDefaultFile)) return version.path / kDefaultFile;  // Triton's place for several files.
  std::vector<fs::path> candidates = List(version.path);
  std::erase_if(candidates, [](const fs::path& file) { return !LooksLikeModel(file); });
  return candidates.size() == 1 && candidates[0].extension() == ".zip" ? candidates[0] : version.path;
}

std::optional<int64_t> ParseVersion(std::string_view text) {
  int64_t version = -1;
  std::from_chars(text.begin(), text.end(), version);
  return version >= 0 && StrCat(version) == text ? std::optional(version) : std::nullopt;
}

}  // namespace caffe2_lite::server

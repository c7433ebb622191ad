// Workspaces and streams on disk. docs/formats.md describes the file.
#pragma once

#include <filesystem>
#include <optional>

#include "caffe2_lite/net/net.h"
#include "caffe2_lite/stream.h"

namespace caffe2_lite {

// The version that is written, and the newest that is read.
constexpr int kWorkspaceFormatVersion = 2;

struct SavedStream {
  StreamOptions options;
  BlobMap state;
  std::string architecture = {};  // Empty in a file of version 1.
};

struct SavedWorkspace {
  std::optional<NetPair> nets = {};  // With them, the file is a model too.
  BlobMap fed = {};
  BlobMap computed = {};
  std::optional<SavedStream> stream = {};
};

// What is at `path` is replaced only once the new file is complete.
void WriteWorkspace(const SavedWorkspace& workspace, const std::filesystem::path& path);

// The nets' weights may be mapped from the file. The blobs are not.
SavedWorkspace ReadWorkspace(const std::filesystem::path& path, bool with_nets);

}  // namespace caffe2_lite

// The cache of huggingface_hub, in which a model's files are links:
//
//   CACHE/REPOSITORY/snapshots/REVISION/...  links to the next
//   CACHE/REPOSITORY/blobs/HASH              the files, or links to the next
//   CACHE/blobs/XX/HASH                      the files that all repositories share
#pragma once

#include <filesystem>
#include <vector>

namespace caffe2_lite {

// If the canonical path `folder` is in a snapshot, the folders in which its links may end. They follow from where it
// lies, and not from any link.
std::vector<std::filesystem::path> HubBlobFolders(const std::filesystem::path& folder);

}  // namespace caffe2_lite

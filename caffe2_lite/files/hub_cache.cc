#include "caffe2_lite/files/hub_cache.h"

#include <system_error>

namespace caffe2_lite {

namespace fs = std::filesystem;

std::vector<fs::path> HubBlobFolders(const fs::path& folder) {
  for (fs::path revision = folder; revision.has_relative_path(); revision = revision.parent_path()) {
    const fs::path repository = revision.parent_path().parent_path();
    // As in "models--OWNER--NAME".
    const bool is_repository = repository.filename().native().find("s--") != std::string::npos;
    if (revision.parent_path().filename() != "snapshots" || !is_repository) continue;
    const fs::path shared = repository.parent_path() / "blobs";
    std::error_code ignored;
    if (!fs::exists(shared / ".huggingface-shared-blobs", ignored)) return {repository / "blobs"};
    return {repository / "blobs", shared};
  }
  return {};
}

}  // namespace caffe2_lite

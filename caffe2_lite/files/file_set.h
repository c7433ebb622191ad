// The files of a model, whether in a folder or in a zip archive.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "caffe2_lite/files/mapped_file.h"

namespace caffe2_lite {

// Names are relative paths. They come from the model, so none reaches outside the set. For one thread at a time.
class FileSet {
 public:
  virtual ~FileSet() = default;

  // The files that a person would see, sorted. Those in subfolders may be left out.
  virtual std::vector<std::string> List() const = 0;
  virtual bool Contains(const std::string& name) const = 0;

  // Reads nothing, so a caller can check the size before an entry is inflated. Throws if there is no such file.
  virtual uint64_t Size(const std::string& name) const = 0;

  // A file is opened or inflated once, however often it is asked for.
  ByteRange Open(const std::string& name);
  ByteRange Open(const std::string& name, uint64_t offset, uint64_t size);
  SharedBytes Read(const std::string& name) { return Open(name).Load(); }

 private:
  // The same for all the ways to spell one file's name. Throws if there is no such file.
  virtual std::string Resolve(const std::string& name) const = 0;
  virtual ByteRange Load(const std::string& name) = 0;

  std::unordered_map<std::string, ByteRange> loaded_;
};

// A symbolic link is followed if it ends inside `folder`, inside the folder in which `model_file` ends, or among the
// blobs of a Hugging Face cache of which `folder` is a snapshot.
//
// The files that it gives belong together: opening one throws if `model_file`, or the first that was opened, has been
// replaced by then.
std::unique_ptr<FileSet> OpenFolder(const std::filesystem::path& folder, const std::string& model_file = "",
                                    FileAccess access = FileAccess::kRead);

// If all that the archive holds is one folder, the names are relative to that.
std::unique_ptr<FileSet> OpenArchive(ByteRange archive);

}  // namespace caffe2_lite

// The files of a model, whether in a folder or in a zip archive.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "caffe2_lite/base/memory.h"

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

  // A file is mapped or inflated once, however often it is read.
  SharedBytes Read(const std::string& name);
  SharedBytes Read(const std::string& name, uint64_t offset, uint64_t size);

 private:
  // The same for all the ways to spell one file's name. Throws if there is no such file.
  virtual std::string Resolve(const std::string& name) const = 0;
  virtual SharedBytes Load(const std::string& name) = 0;

  std::unordered_map<std::string, SharedBytes> loaded_;
};

// A symbolic link is followed if it ends inside `folder`, or inside the folder in which `model_file` ends. The second
// is for a Hugging Face cache, where a model and its data are both links into one store.
std::unique_ptr<FileSet> OpenFolder(const std::filesystem::path& folder, const std::string& model_file = "");

// If all that the archive holds is one folder, the names are relative to that.
std::unique_ptr<FileSet> OpenArchive(SharedBytes archive);

}  // namespace caffe2_lite

#include "caffe2_lite/files/file_set.h"

#include <algorithm>
#include <optional>
#include <system_error>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/files/file_watch.h"
#include "caffe2_lite/files/hub_cache.h"
#include "caffe2_lite/files/zip_reader.h"

namespace caffe2_lite {
namespace {

namespace fs = std::filesystem;

// Also undoes the backslashes that tools on Windows write.
fs::path Normalized(std::string name) {
  std::ranges::replace(name, '\\', '/');
  return fs::path(name).lexically_normal();
}

bool IsWithin(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

fs::path CommonStart(const fs::path& a, const fs::path& b) {
  const auto end = std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first;
  fs::path common;
  for (auto part = a.begin(); part != end; ++part) common /= *part;
  return common;
}

// What desktops leave in folders and archives.
bool IsLitter(const fs::path& path) {
  const std::string file = path.filename();
  return IsWithin(path, "__MACOSX") || file.starts_with('.') || file == "Thumbs.db" || file == "desktop.ini";
}

class Folder final : public FileSet {
 public:
  Folder(const fs::path& folder, const std::string& model_file, FileAccess access) : access_(access) {
    if (!model_file.empty()) anchors_.emplace_back(folder / model_file);
    std::error_code error;
    root_ = fs::canonical(folder.empty() ? "." : folder, error);
    C2L_CHECK(!error, "cannot open ", Quoted(folder.string()), ": ", error.message());
    const fs::path model = fs::canonical(root_ / model_file, error);
    link_ends_ = HubBlobFolders(root_);
    link_ends_.push_back(root_);
    if (!model_file.empty() && !error) link_ends_.push_back(model.parent_path());
  }

  std::vector<std::string> List() const override {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::directory_iterator entry(root_, error); !error && entry != end(entry); entry.increment(error)) {
      const fs::path name = entry->path().filename();
      if (!IsLitter(name)) names.push_back(name);
    }
    C2L_CHECK(!error, "cannot list ", Quoted(root_.string()), ": ", error.message());
    std::ranges::sort(names);
    return names;
  }

  bool Contains(const std::string& name) const override {
    const fs::path relative = Normalized(name);
    if (!StaysInside(relative)) return false;
    std::error_code ignored;
    return FileStamp(root_ / relative).exists() || fs::is_symlink(root_ / relative, ignored);
  }

  uint64_t Size(const std::string& name) const override {
    std::error_code error;
    const uint64_t size = fs::file_size(Resolve(name), error);
    C2L_CHECK(!error, Quoted(name), " is not a regular file");
    return size;
  }

 private:
  static bool StaysInside(const fs::path& relative) {
    return relative.is_relative() && !IsWithin(relative, "..") && relative.native().find('\0') == std::string::npos;
  }

  ByteRange Load(const std::string& name) override {
    if (!std::exchange(has_loaded_, true)) anchors_.emplace_back(root_ / Normalized(name));
    ByteRange bytes = OpenFile(Resolve(name), access_);
    for (const FileStamp& anchor : anchors_)
      C2L_CHECK(anchor.IsCurrent(), Quoted(anchor.path().string()), " was replaced while the model was being read");
    return bytes;
  }

  std::string Resolve(const std::string& name) const override {
    const fs::path relative = Normalized(name);
    C2L_CHECK(StaysInside(relative), Quoted(name), " lies outside the model's folder; the path must be relative to it");
    std::error_code error;
    const fs::path path = fs::canonical(root_ / relative, error);
    C2L_CHECK(!error, "cannot open ", Quoted((root_ / relative).string()), ": ", error.message());
    const auto holds_it = [&](const fs::path& folder) { return IsWithin(path, folder); };
    C2L_CHECK(std::ranges::any_of(link_ends_, holds_it), Quoted(name), " is a link to ", Quoted(path.string()),
              ", which lies outside the model's folder");
    return path.string();
  }

  FileAccess access_;
  fs::path root_;
  std::vector<fs::path> link_ends_;
  std::vector<FileStamp> anchors_;
  bool has_loaded_ = false;
};

class Archive final : public FileSet {
 public:
  explicit Archive(ByteRange archive) : zip_(std::move(archive)) {
    const fs::path root = CommonFolder();
    // A tensor's name may be any text, so an entry's exact name wins over another's tidied one.
    const std::string prefix = root.empty() ? "" : root.string() + "/";
    for (const ZipReader::Entry& entry : zip_.entries()) {
      if (entry.name.starts_with(prefix)) entries_.emplace(entry.name.substr(prefix.size()), &entry);
    }
    for (const ZipReader::Entry& entry : zip_.entries()) {
      const fs::path path = PathOf(entry);
      if (!IsWithin(path, root)) continue;
      const std::string name = path.lexically_relative(root);
      entries_.emplace(name, &entry);
      if (!IsLitter(path)) visible_.push_back(name);
    }
    std::ranges::sort(visible_);
  }

  std::vector<std::string> List() const override { return visible_; }
  bool Contains(const std::string& name) const override { return Find(name) != nullptr; }
  uint64_t Size(const std::string& name) const override { return Get(name).size; }

 private:
  static fs::path PathOf(const ZipReader::Entry& entry) { return Normalized(entry.name).relative_path(); }

  std::string Resolve(const std::string& name) const override { return Get(name).name; }
  ByteRange Load(const std::string& name) override { return zip_.Open(Get(name)); }

  fs::path CommonFolder() const {
    std::optional<fs::path> common;
    for (const ZipReader::Entry& entry : zip_.entries()) {
      const fs::path path = PathOf(entry);
      if (!IsLitter(path)) common = common ? CommonStart(*common, path.parent_path()) : path.parent_path();
    }
    return common.value_or("");
  }

  const ZipReader::Entry* Find(const std::string& name) const {
    auto found = entries_.find(name);
    if (found == entries_.end()) found = entries_.find(Normalized(name));
    return found == entries_.end() ? nullptr : found->second;
  }

  const ZipReader::Entry& Get(const std::string& name) const {
    const ZipReader::Entry* entry = Find(name);
    C2L_CHECK(entry != nullptr, "the zip archive has no entry ", Quoted(name));
    return *entry;
  }

  ZipReader zip_;
  std::unordered_map<std::string, const ZipReader::Entry*> entries_;
  std::vector<std::string> visible_;
};

}  // namespace

ByteRange FileSet::Open(const std::string& name) {
  const std::string file = Resolve(name);
  auto found = loaded_.find(file);
  if (found == loaded_.end()) found = loaded_.emplace(file, Load(name)).first;
  return found->second;
}

ByteRange FileSet::Open(const std::string& name, uint64_t offset, uint64_t size) {
  const uint64_t total = Size(name);
  C2L_CHECK(offset <= total && size <= total - offset, size, " bytes are needed at offset ", offset, " of ",
            Quoted(name), ", which has only ", total);
  return Open(name).Slice(offset, size);
}

std::unique_ptr<FileSet> OpenFolder(const fs::path& folder, const std::string& model_file, FileAccess access) {
  return std::make_unique<Folder>(folder, model_file, access);
}

std::unique_ptr<FileSet> OpenArchive(ByteRange archive) { return std::make_unique<Archive>(std::move(archive)); }

}  // namespace caffe2_lite

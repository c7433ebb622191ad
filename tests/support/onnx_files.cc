#include "tests/support/onnx_files.h"

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <zip.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iterator>

namespace caffe2_lite {
namespace {

namespace fs = std::filesystem;

size_t ExchangeFileSizeLimit(size_t bytes) {
  rlimit limit = {};
  getrlimit(RLIMIT_FSIZE, &limit);
  const size_t previous = std::exchange(limit.rlim_cur, bytes);
  setrlimit(RLIMIT_FSIZE, &limit);
  return previous;
}

}  // namespace

ScratchFolder::ScratchFolder() {
  std::string pattern = fs::temp_directory_path() / "c2l-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot create " + pattern);
  path_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path ScratchFolder::Write(const std::string& name, const std::string& bytes) const {
  fs::path file = path_ / name;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << bytes;
  return file;
}

std::string ReadFile(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  EXPECT_TRUE(file.is_open()) << path;
  return {std::istreambuf_iterator<char>(file), {}};
}

std::vector<std::string> FileNamesIn(const fs::path& folder) {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

std::string MakeZip(const std::vector<std::pair<std::string, std::string>>& entries, bool deflate) {
  const ScratchFolder folder;
  zip_t* const zip = zip_open((folder / "a.zip").c_str(), ZIP_CREATE, nullptr);
  for (const auto& [name, bytes] : entries) {
    const zip_int64_t index = zip_file_add(zip, name.c_str(), zip_source_buffer(zip, bytes.data(), bytes.size(), 0), 0);
    EXPECT_EQ(zip_set_file_compression(zip, index, deflate ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 0), 0) << name;
  }
  EXPECT_EQ(zip_close(zip), 0);
  return ReadFile(folder / "a.zip");
}

FileSizeLimit::FileSizeLimit(size_t bytes) : previous_(ExchangeFileSizeLimit(bytes)) { std::signal(SIGXFSZ, SIG_IGN); }

FileSizeLimit::~FileSizeLimit() {
  ExchangeFileSizeLimit(previous_);
  std::signal(SIGXFSZ, SIG_DFL);
}

}  // namespace caffe2_lite

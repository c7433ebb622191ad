#include "predictor/model_files/model_source.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <system_error>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/files/mapped_file.h"
#include "caffe2_lite/files/zip_reader.h"
#include "caffe2_lite/files/zip_writer.h"
#include "onnx_import/import.h"
#include "onnx_import/tensor_store.h"

namespace caffe2_lite {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

// In order of precedence.
constexpr std::array kGraphFiles = {kModelProtoFile, "model.onnx"sv, kBinaryNetFiles.predict, kTextNetFiles.predict};

// What people pass for a model by mistake, by its first bytes.
constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kLookalikes = {{
    {"version https://git-lfs", "a Git LFS pointer; fetch the model with `git lfs pull`"},
    {"<", "a web page or other markup; download the raw file"},
    {"{", "JSON"},
    {"\x1f\x8b", "compressed with gzip; unpack it first"},
    {"\x80\x02", "a Python pickle, such as a PyTorch checkpoint; export it to ONNX first"},
    {"\x89HDF", "an HDF5 file, such as a Keras model; export it to ONNX first"},
    {"GGUF", "a GGUF file"},
}};

// None of the lookalikes can begin a ModelProto.
void CheckCouldBeOnnx(const ByteRange& bytes) {
  C2L_CHECK(bytes.size() > 0, "it is empty, not an ONNX model");
  // A page may begin with blank lines or a byte order mark. A ModelProto has no field that begins with one of these.
  constexpr size_t kHeadBytes = 4096;
  const std::string head = bytes.Head(kHeadBytes);
  std::string_view text = head;
  text.remove_prefix(std::min(text.find_first_not_of("\n\r\t\xef\xbb\xbf"), text.size()));
  for (const auto& [start, what] : kLookalikes)
    C2L_CHECK(!text.starts_with(start), "it is not an ONNX model but ", what);
}

void CheckArchiveVersion(FileSet& files) {
  const std::string name(kArchiveVersionFile);
  if (!files.Contains(name)) return;
  constexpr size_t kLongestVersion = 16;
  const SharedBytes bytes = files.Size(name) <= kLongestVersion ? files.Read(name) : SharedBytes{};
  const std::string_view text = AsChars(bytes);
  int version = 0;
  std::from_chars(text.data(), text.data() + text.size(), version);
  C2L_CHECK(version >= 1, name, " holds no version number");
  C2L_CHECK(version <= kArchiveVersion, ErrorCode::kUnsupported, "the archive has format version ", version,
            ", but this release reads up to ", kArchiveVersion);
}

const NetFiles* NetFilesWith(std::string_view name) {
  for (const NetFiles* form : {&kBinaryNetFiles, &kTextNetFiles}) {
    if (name == form->init || name == form->predict) return form;
  }
  return nullptr;
}

std::string RequireGraphFile(FileSet& files) {
  CheckArchiveVersion(files);
  if (std::optional<std::string> name = ChooseGraphFile(files)) return *std::move(name);
  constexpr size_t kMostNamesShown = 8;
  std::vector<std::string> names = files.List();
  if (names.size() > kMostNamesShown) {
    names.resize(kMostNamesShown);
    names.emplace_back("...");
  }
  Fail("it holds no model: there must be ", kModelProtoFile, ", model.onnx, just one other .onnx file, or ",
       kBinaryNetFiles.init, " and ", kBinaryNetFiles.predict, ", but there is ",
       names.empty() ? "nothing" : Join(names, ", "));
}

ModelSource FindInArchive(const ByteRange& archive) {
  ModelSource source = {OpenArchive(archive)};
  const std::string name = RequireGraphFile(*source.files);
  source.nets = NetFilesWith(name);
  if (source.nets == nullptr) source.onnx = source.files->Open(name);
  return source;
}

}  // namespace

void AddArchiveVersion(ZipWriter& zip) { zip.Add(std::string(kArchiveVersionFile), {StrCat(kArchiveVersion, "\n")}); }

NetPair ModelSource::Load(const Options& options, std::vector<Error>* problems) const {
  if (nets != nullptr) return ReadNets(*files, *nets);
  CheckCouldBeOnnx(onnx);
  return ImportOnnx(onnx, {files.get(), options.newer_opsets, problems});
}

ModelSource FindModel(const fs::path& path, FileAccess access) {
  std::error_code ignored;
  const fs::path file = fs::is_directory(path, ignored) ? path / RequireGraphFile(*OpenFolder(path)) : path;
  const std::string name = file.filename();
  // The folder comes first, so that it notices whenever the file is replaced.
  ModelSource source = {OpenFolder(file.parent_path(), name, access), {}, NetFilesWith(name), file};
  if (source.nets != nullptr && IsBeingReplaced(*source.files, *source.nets)) return source;
  source.onnx = OpenFile(file, access);
  return IsZip(source.onnx) ? FindInArchive(source.onnx) : std::move(source);
}

ModelSource FindModel(const ByteRange& bytes) {
  return IsZip(bytes) ? FindInArchive(bytes) : ModelSource{nullptr, bytes};
}

std::optional<std::string> ChooseGraphFile(const FileSet& files) {
  for (const std::string_view name : kGraphFiles) {
    const NetFiles* const form = NetFilesWith(name);
    if (files.Contains(std::string(name)) || (form != nullptr && IsBeingReplaced(files, *form)))
      return std::string(name);
  }
  std::vector<std::string> names = files.List();
  std::erase_if(names,
                [](const std::string& name) { return !name.ends_with(".onnx") || fs::path(name).has_parent_path(); });
  return names.size() == 1 ? std::optional(names[0]) : std::nullopt;
}

bool Precedes(std::string_view first, std::string_view second) {
  return std::ranges::find(kGraphFiles, first) < std::ranges::find(kGraphFiles, second);
}

}  // namespace caffe2_lite

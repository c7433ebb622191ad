#include "predictor/model_files/net_files.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <climits>
#include <optional>
#include <system_error>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/files/atomic_file.h"
#include "caffe2_lite/files/folder_lock.h"
#include "caffe2_lite/files/mapped_file.h"
#include "caffe2_lite/files/text_format_error.h"
#include "caffe2_lite/files/zip_writer.h"
#include "caffe2_lite/memory/deferred_tensor.h"
#include "caffe2_lite/net.pb.h"
#include "onnx_import/parse_message.h"

namespace caffe2_lite {
namespace {

namespace fs = std::filesystem;
using google::protobuf::TextFormat;

// Shapes and scalars stay where a reader of the net sees them.
constexpr size_t kSmallestExternalTensor = 1024;

// Two names cannot change at once. So the new nets wait under these names, the init net first, and removing the old
// predict net commits to them. They then take their own names, the predict net last. Whenever the folder has a predict
// net, the init net beside it is its own.
std::string NextName(std::string_view name) { return StrCat(name, ".c2l-next"); }

void ParseText(std::string_view text, NetDef& def) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  C2L_CHECK(text.size() <= INT_MAX, "the text exceeds protobuf's limit of 2 GB");
  const auto parse = [&](bool allow_unknown_fields) {
    FirstError error;
    TextFormat::Parser parser;
    parser.RecordErrorsTo(&error);
    parser.SetRecursionLimit(MaxMessageDepth());
    parser.AllowUnknownField(allow_unknown_fields);
    google::protobuf::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
    return parser.Parse(&stream, &def) ? std::nullopt : std::optional(error.text);
  };
  const std::optional<std::string> error = parse(false);
  // An unknown field is a misspelling, unless the version is newer, which FromProto then reports.
  C2L_CHECK(!error || (!parse(true) && def.format_version() > kNetFormatVersion), *error);
}

Net ReadNet(FileSet& files, const std::string& name, bool is_text) try {
  google::protobuf::Arena arena;
  auto& def = CreateMessage<NetDef>(arena);
  if (is_text) ParseText(AsChars(files.Read(name)), def);
  C2L_CHECK(is_text || ParseMessage(AsChars(files.Read(name)), def), "it is truncated, corrupt or not a NetDef");
  return FromProto(def, FileReader(files));
} catch (const Error& error) {
  Fail(name, ": ", error);
}

std::string_view BytesOf(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.raw_data()), tensor.nbytes()};
}

// A net on its way into a folder. Its data file takes a name that is free, so the net that it replaces stays whole
// until the moment when it goes.
class StagedNet {
 public:
  StagedNet(const Net& net, const fs::path& path, const NetFiles& form) : path_(path), file_(path) {
    ChooseDataPath();
    EncodeOptions options = {.readable = form.is_text};
    if (TensorBytes(net) > form.inline_limit) options.external = [&](const Tensor& tensor) { return Store(tensor); };
    file_.Write(SerializeNet(ToProto(net, options), form.is_text));
    file_.Finish();
    if (data_) data_->Finish();
  }

  void Stage() {
    if (data_) data_->Commit();
    file_.CommitAs(NextName(path_.native()));
  }

  void RemoveOldData() const {
    std::error_code ignored;
    for (const fs::path& stale : stale_data_) fs::remove(stale, ignored);
  }

 private:
  // Each conversion takes the lowest free number and removes the others, so an interrupted one leaves only a few.
  void ChooseDataPath() {
    constexpr int kDataFileNumbers = 10;
    for (int number = kDataFileNumbers - 1; number >= 0; --number) {
      const fs::path candidate = StrCat(path_.string(), ".", number, ".data");
      std::error_code ignored;
      if (fs::exists(candidate, ignored)) {
        stale_data_.push_back(candidate);
      } else {
        data_path_ = candidate;
      }
    }
    C2L_CHECK(!data_path_.empty(), "interrupted conversions have left too many ", path_.string(), ".N.data files");
  }

  std::optional<ExternalLocation> Store(const Tensor& tensor) {
    if (tensor.nbytes() < kSmallestExternalTensor) return std::nullopt;
    if (!data_) data_.emplace(data_path_);
    data_->Write(std::string(-data_->size() % kAlignment, '\0'));
    ExternalLocation location = {data_path_.filename(), static_cast<int64_t>(data_->size())};
    data_->Write(BytesOf(Transient(tensor)));
    return location;
  }

  fs::path path_;
  AtomicFile file_;
  std::optional<AtomicFile> data_;
  fs::path data_path_;
  std::vector<fs::path> stale_data_;
};

// Gives nets that have been committed to their own names, and removes any others that wait.
void Settle(const fs::path& folder, const NetFiles& form) {
  const bool is_committed = IsBeingReplaced(*OpenFolder(folder), form);
  const fs::path init = folder / NextName(form.init);
  const fs::path predict = folder / NextName(form.predict);
  if (!is_committed) {
    RemoveFile(predict);
    return RemoveFile(init);
  }
  if (std::error_code ignored; fs::exists(init, ignored)) RenameFile(init, folder / form.init);
  RenameFile(predict, folder / form.predict);
}

}  // namespace

bool IsBeingReplaced(const FileSet& files, const NetFiles& form) {
  return !files.Contains(std::string(form.predict)) && files.Contains(NextName(form.predict));
}

NetPair ReadNets(FileSet& files, const NetFiles& form) {
  // The predict net is opened first, so the folder notices if it goes before the other files are open.
  const bool is_replaced = IsBeingReplaced(files, form);
  const std::string predict = is_replaced ? NextName(form.predict) : std::string(form.predict);
  files.Open(predict);
  const bool init_waits = is_replaced && files.Contains(NextName(form.init));
  NetPair nets = {ReadNet(files, init_waits ? NextName(form.init) : std::string(form.init), form.is_text),
                  ReadNet(files, predict, form.is_text)};
  C2L_CHECK(!nets.predict.ops.empty() || !nets.predict.outputs.empty(), form.predict, " is empty");
  return nets;
}

void WriteNets(const NetPair& nets, const fs::path& folder, const NetFiles& form) {
  const FolderLock lock(folder);
  Settle(folder, form);
  StagedNet init(nets.init, folder / form.init, form);
  StagedNet predict(nets.predict, folder / form.predict, form);
  init.Stage();
  predict.Stage();
  RemoveFile(folder / form.predict);
  Settle(folder, form);
  init.RemoveOldData();
  predict.RemoveOldData();
}

ExternalWriter ArchiveWriter(ZipWriter& zip, std::string folder) {
  return
      [&zip, folder = std::move(folder), count = 0](const Tensor& tensor) mutable -> std::optional<ExternalLocation> {
        if (tensor.nbytes() < kSmallestExternalTensor) return std::nullopt;
        ExternalLocation location = {StrCat(folder, count++)};
        zip.Add(location.file, {BytesOf(Transient(tensor))});
        return location;
      };
}

ExternalReader FileReader(FileSet& files) {
  return
      [&](const ExternalLocation& location, size_t size) { return files.Open(location.file, location.offset, size); };
}

void WriteNets(const NetPair& nets, ZipWriter& zip) {
  const EncodeOptions options = {.external = ArchiveWriter(zip, "tensors/")};
  zip.Add(std::string(kBinaryNetFiles.init), {SerializeNet(ToProto(nets.init, options), false)});
  zip.Add(std::string(kBinaryNetFiles.predict), {SerializeNet(ToProto(nets.predict, options), false)});
}

std::string SerializeNet(const NetDef& def, bool is_text) {
  std::string bytes;
  TextFormat::Printer printer;
  printer.SetUseShortRepeatedPrimitives(true);
  C2L_CHECK(
      def.ByteSizeLong() <= INT_MAX && (is_text ? printer.PrintToString(def, &bytes) : def.SerializeToString(&bytes)),
      ErrorCode::kResource, "net ", Quoted(def.name()), " exceeds protobuf's limit of 2 GB");
  return bytes;
}

}  // namespace caffe2_lite

#include "onnx_import/archive.h"

#include <onnx/onnx_pb.h>

#include <algorithm>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/files/mapped_file.h"
#include "caffe2_lite/files/zip_writer.h"
#include "onnx_import/parse_message.h"
#include "onnx_import/tensor_store.h"
#include "onnx_import/wire.h"

namespace caffe2_lite {
namespace {

// A small tensor without a name is a node's shape or scalar, which is not worth an entry.
constexpr size_t kSmallestUnnamedEntry = 1024;

// The folder of the tensors whose names cannot be those of entries.
constexpr std::string_view kNumberedFolder = "__TENSORS/";

// Whether the archive can be unpacked with a file of this name, and the name is none that a reader gives a meaning.
bool IsPlainFileName(std::string_view name) {
  constexpr size_t kLongestFileName = 255;
  const auto is_plain = [](unsigned char c) { return c >= ' ' && c <= '~' && c != '/' && c != '\\'; };
  return !name.empty() && name.size() <= kLongestFileName && !name.starts_with('.') && !name.starts_with("__") &&
         std::ranges::all_of(name, is_plain);
}

class Archiver {
 public:
  Archiver(const TensorStore& store, ZipWriter& zip) : store_(store), zip_(zip) {}

  // Takes a serialised TensorProto of the store's outline, and returns what stands for it in the archive.
  std::string MoveToEntry(std::string_view message) {
    onnx::TensorProto source;
    C2L_CHECK(ParseMessage(message, source), "a tensor is corrupt");
    const Tensor tensor = store_.Read(source);
    const bool is_small = source.name().empty() && tensor.nbytes() < kSmallestUnnamedEntry;
    if (tensor.dtype() == DType::kString) return ToOnnx(tensor, source.name()).SerializeAsString();
    const SharedBytes raw_data = ToRawData(tensor);
    if (is_small && AsChars(raw_data) != kExternalMarker) return ToOnnx(tensor).SerializeAsString();

    onnx::TensorProto stub;
    *stub.mutable_dims() = source.dims();
    stub.set_data_type(source.data_type());
    stub.set_name(source.name());
    zip_.Add(ChooseEntry(stub), {AsChars(raw_data)});
    return stub.SerializeAsString();
  }

 private:
  // The marker can only point to the tensor's own name, which may be unfit or, with subgraphs, taken. ONNX's external
  // data serve for those.
  std::string ChooseEntry(onnx::TensorProto& stub) {
    if (IsPlainFileName(stub.name()) && !zip_.Contains(stub.name())) {
      stub.set_raw_data(std::string(kExternalMarker));
      return stub.name();
    }
    stub.set_data_location(onnx::TensorProto::EXTERNAL);
    onnx::StringStringEntryProto& location = *stub.add_external_data();
    location.set_key("location");
    location.set_value(StrCat(kNumberedFolder, numbered_++));
    return location.value();
  }

  const TensorStore& store_;
  ZipWriter& zip_;
  int numbered_ = 0;
};

}  // namespace

void ArchiveOnnx(const ByteRange& model, FileSet* files, ZipWriter& zip) {
  const TensorStore store(model, files);
  Archiver archiver(store, zip);
  const auto move = [&](std::string_view tensor) { return archiver.MoveToEntry(tensor); };
  zip.Add(std::string(kModelProtoFile), {ReplaceTensors(store.Outline(), move)});
}

}  // namespace caffe2_lite

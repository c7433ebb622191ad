#include "onnx_import/tensor_store.h"

#include <onnx/onnx_pb.h>

#include <charconv>

#include "caffe2_lite/base/check.h"
#include "onnx_import/wire.h"

namespace caffe2_lite {
namespace {

uint64_t ParseCount(const onnx::StringStringEntryProto& entry) {
  const std::string& text = entry.value();
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  C2L_CHECK(error == std::errc() && end == text.data() + text.size(), "the external data's ", entry.key(), " is ",
            Quoted(text), " but must be a number of bytes");
  return count;
}

}  // namespace

std::string TensorStore::Outline() const {
  return ReplaceRawData(model_, [](Extent extent) {
    return extent.size == 0 ? std::string() : std::string(reinterpret_cast<const char*>(&extent), sizeof(extent));
  });
}

Tensor TensorStore::Read(const onnx::TensorProto& detached) const {
  if (detached.data_location() == onnx::TensorProto::EXTERNAL) return FromOnnx(detached, ReadExternalData(detached));
  if (detached.raw_data().empty()) return FromOnnx(detached);
  Extent extent;
  detached.raw_data().copy(reinterpret_cast<char*>(&extent), sizeof(extent));
  const ByteRange raw_data = model_.Slice(extent.offset, extent.size);
  return FromOnnx(detached, IsMarked(detached, raw_data) ? ReadMarked(detached) : raw_data);
}

FileSet& TensorStore::FilesFor(const std::string& name) const {
  C2L_CHECK(files_ != nullptr, "its data are in the file ", Quoted(name),
            ", so the model must be loaded from its path, or from a zip archive that holds both");
  return *files_;
}

// A tensor of ten bytes could spell the marker by chance.
bool TensorStore::IsMarked(const onnx::TensorProto& proto, const ByteRange& raw_data) const {
  if (raw_data.size() != kExternalMarker.size() || raw_data.Head(raw_data.size()) != kExternalMarker) return false;
  return RawDataSize(proto) != raw_data.size() ||
         (files_ != nullptr && (files_->Contains(proto.name()) || files_->Contains(std::string(kModelProtoFile))));
}

ByteRange TensorStore::ReadMarked(const onnx::TensorProto& proto) const {
  C2L_CHECK(!proto.name().empty(), "it is marked ", kExternalMarker, " but has no name to look up");
  FileSet& files = FilesFor(proto.name());
  // Exporters begin names with a slash, which is lost when the archive is unpacked.
  const bool drop_slash = proto.name().starts_with('/') && !files.Contains(proto.name());
  const std::string name = proto.name().substr(drop_slash ? 1 : 0);
  CheckRawDataSize(proto, files.Size(name));
  return files.Open(name);
}

ByteRange TensorStore::ReadExternalData(const onnx::TensorProto& proto) const {
  std::string location;
  uint64_t offset = 0;
  for (const onnx::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = ParseCount(entry);
    // ONNX's own reader takes a length of 0 for none.
    if (entry.key() == "length" && ParseCount(entry) != 0) CheckRawDataSize(proto, ParseCount(entry));
  }
  C2L_CHECK(!location.empty(), "its external data have no location");
  return FilesFor(location).Open(location, offset, RawDataSize(proto));
}

}  // namespace caffe2_lite

#include "predictor/tensor_files/tensor_file.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/files/mapped_file.h"
#include "caffe2_lite/files/zip_reader.h"
#include "onnx_import/tensor_proto.h"
#include "predictor/tensor_files/blob_proto.h"
#include "predictor/tensor_files/csv.h"
#include "predictor/tensor_files/json.h"
#include "predictor/tensor_files/json_reader.h"
#include "predictor/tensor_files/npy.h"
#include "predictor/tensor_files/npy_header.h"
#include "predictor/tensor_files/text.h"
#include "predictor/tensor_files/utf8.h"

namespace caffe2_lite {
namespace {

// The size of the largest protobuf message.
constexpr size_t kMaxMessage = INT_MAX;

constexpr std::string_view kNpyExtension = ".npy";

std::vector<StoredBlob> DecodeNpz(const SharedBytes& file) {
  ZipReader archive(file);
  C2L_CHECK(!archive.entries().empty(), "the archive holds no arrays");
  std::vector<StoredBlob> tensors;
  for (const ZipReader::Entry& entry : archive.entries()) {
    std::string name = entry.name;
    if (name.ends_with(kNpyExtension)) name.resize(name.size() - kNpyExtension.size());
    const SharedBytes array = archive.Read(entry);
    try {
      tensors.push_back({std::move(name), DecodeNpy(array)});
    } catch (const Error& error) {
      Fail("entry ", Quoted(entry.name), ": ", error);
    }
  }
  return tensors;
}

// A message has no magic number, so this is also where a file of no known kind ends up.
StoredBlob DecodePb(const SharedBytes& file) {
  onnx::TensorProto proto;
  C2L_CHECK(file.size <= kMaxMessage && proto.ParseFromArray(file.data.get(), static_cast<int>(file.size)) &&
                proto.has_data_type(),
            "it is neither .npy, .npz, text nor an ONNX TensorProto, or it is truncated; text must be UTF-8, without "
            "control codes");
  return {proto.name(), FromOnnx(proto)};
}

bool IsJson(std::string_view text) {
  return text.starts_with('[') || text.starts_with('{') || text.starts_with("null");
}

bool IsPlainTensor(const ValueInfo& declared) { return declared.kind == Blob::Kind::kTensor && !declared.is_optional; }

}  // namespace

std::vector<StoredBlob> DecodeTensorFile(const SharedBytes& file, const Wanted& wanted) {
  if (AsChars(file).starts_with(kNpyMagic)) return {{"", DecodeNpy(file)}};
  if (IsZip(file)) return DecodeNpz(file);
  const bool is_tensor = IsPlainTensor(wanted.unnamed);
  std::string converted;
  // Every message with a value holds a control character: the tag of its element type.
  const std::optional<std::string_view> text = AsText(AsChars(file), converted);
  const size_t start = text ? text->find_first_not_of(" \t\r\n") : std::string::npos;
  C2L_CHECK(!text || start != std::string::npos || !is_tensor, "the file is empty");
  if (start == std::string::npos) return {is_tensor ? DecodePb(file) : DecodeBlobProto(AsChars(file), wanted.unnamed)};
  if (IsJson(text->substr(start))) return DecodeJson(*text, wanted);
  if (wanted.unnamed.kind != Blob::Kind::kTensor) return {DecodeBlobProto(AsChars(file), wanted.unnamed)};
  CheckUtf8(*text);
  if (!wanted.columns.empty()) return DecodeCsvColumns(*text, wanted.columns);
  return {{"", DecodeCsv(*text, wanted.unnamed)}};
}

std::vector<StoredBlob> ReadTensorFile(const std::filesystem::path& path, const ValueInfo* declared) {
  const SharedBytes file = LoadFile(path);
  try {
    return DecodeTensorFile(file, {declared != nullptr ? *declared : ValueInfo()});
  } catch (const Error& error) {
    Fail("cannot read ", Quoted(path.string()), ": ", error);
  }
}

bool IsNpz(const ByteRange& file) {
  return IsZip(file) && std::ranges::all_of(ZipReader(file).entries(), [](const ZipReader::Entry& entry) {
           return entry.name.ends_with(kNpyExtension);
         });
}

const ValueInfo* FindDeclarationOf(const SharedBytes& file, std::span<const ValueInfo> candidates) {
  const auto found = std::ranges::find_if(candidates, [&](const ValueInfo& candidate) {
    try {
      return !IsPlainTensor(candidate) && DecodeBlobProto(AsChars(file), candidate).name == candidate.name;
    } catch (const Error&) {
      return false;
    }
  });
  return found != candidates.end() ? &*found : nullptr;
}

std::string EncodeTensorFile(const StoredBlob& stored, TensorFormat format, const ValueInfo* declared) {
  try {
    if (format == TensorFormat::kJson) return EncodeJson(stored.name, stored.blob);
    if (format == TensorFormat::kPb) return EncodeBlobProto(stored, declared != nullptr && declared->is_optional);
    C2L_CHECK(stored.blob.is_tensor(), "it is ", Describe(stored.blob), ", which npy cannot hold; pb and json can");
    return EncodeNpy(stored.blob.tensor());
  } catch (const Error& error) {
    Fail("cannot write ", Quoted(stored.name), ": ", error);
  }
}

}  // namespace caffe2_lite

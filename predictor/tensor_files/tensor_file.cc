#include "predictor/tensor_files/tensor_file.h"

#include <onnx/onnx_pb.h>

#include <climits>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "onnx_import/storage/mapped_file.h"
#include "onnx_import/storage/zip_reader.h"
#include "onnx_import/tensor_proto.h"
#include "predictor/tensor_files/json.h"
#include "predictor/tensor_files/npy.h"
#include "predictor/tensor_files/npy_header.h"

namespace caffe2_lite {
namespace {

// The size of the largest protobuf message.
constexpr size_t kMaxMessage = INT_MAX;

std::vector<NamedTensor> DecodeNpz(const SharedBytes& file) {
  constexpr std::string_view kExtension = ".npy";
  ZipReader archive(file);
  C2L_CHECK(!archive.entries().empty(), "the archive holds no arrays");
  std::vector<NamedTensor> tensors;
  for (const ZipReader::Entry& entry : archive.entries()) {
    std::string name = entry.name;
    if (name.ends_with(kExtension)) name.resize(name.size() - kExtension.size());
    const SharedBytes array = archive.Read(entry);
    try {
      tensors.push_back({std::move(name), DecodeNpy(array)});
    } catch (const Error& error) {
      Fail("entry ", Quoted(entry.name), ": ", error.what());
    }
  }
  return tensors;
}

// A message has no magic number, so this is also where a file of no known kind ends up.
NamedTensor DecodePb(const SharedBytes& file) {
  onnx::TensorProto proto;
  C2L_CHECK(file.size <= kMaxMessage && proto.ParseFromArray(file.data.get(), static_cast<int>(file.size)) &&
                proto.has_data_type(),
            "it is neither .npy, .npz nor an ONNX TensorProto, or it is truncated");
  return {proto.name(), FromOnnx(proto)};
}

std::string EncodePb(const NamedTensor& named) {
  const onnx::TensorProto proto = ToOnnx(named.tensor, named.name);
  C2L_CHECK(proto.ByteSizeLong() <= kMaxMessage, "a .pb file cannot hold more than 2 GB; the npy format can");
  return proto.SerializeAsString();
}

}  // namespace

std::vector<NamedTensor> ReadTensorFile(const std::filesystem::path& path) {
  const SharedBytes file = MapFile(path);
  try {
    C2L_CHECK(file.size > 0, "the file is empty");
    if (AsChars(file).starts_with(kNpyMagic)) return {{"", DecodeNpy(file)}};
    if (IsZip(file)) return DecodeNpz(file);
    return {DecodePb(file)};
  } catch (const Error& error) {
    Fail("cannot read ", Quoted(path.string()), ": ", error.what());
  }
}

std::string EncodeTensorFile(const NamedTensor& named, TensorFormat format) {
  try {
    if (format == TensorFormat::kNpy) return EncodeNpy(named.tensor);
    return format == TensorFormat::kPb ? EncodePb(named) : EncodeJson(named.name, named.tensor);
  } catch (const Error& error) {
    Fail("cannot write ", Quoted(named.name), ": ", error.what());
  }
}

}  // namespace caffe2_lite

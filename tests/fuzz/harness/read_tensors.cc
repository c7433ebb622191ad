#include "tests/fuzz/harness/read_tensors.h"

#include <array>
#include <cstdint>

#include "caffe2_lite/base/types.h"
#include "caffe2_lite/files/mapped_file.h"
#include "predictor/tensor_files/tensor_file.h"
#include "tests/fuzz/harness/attempt.h"

namespace caffe2_lite::fuzz {

ValueInfo TakeDeclaration(std::string_view& input) {
  using Dimensions = std::vector<Dimension>;
  static const std::array<std::optional<Dimensions>, 8> kShapes = {
      std::nullopt,        Dimensions(0),        Dimensions(1),           Dimensions(2),
      Dimensions{{}, {1}}, Dimensions{{2}, {3}}, Dimensions{{}, {2}, {}}, Dimensions{{0}, {}}};
  if (input.size() < 2) return {};
  const auto type = static_cast<uint8_t>(input[input.size() - 2]);
  const auto form = static_cast<uint8_t>(input.back());
  input.remove_suffix(2);

  ValueInfo declared = {.name = "a", .dtype = static_cast<DType>(type % (kLastDType + 1)), .shape = kShapes[form & 7]};
  if ((form & 8) != 0) declared.key_dtype = (form & 16) != 0 ? DType::kString : DType::kInt64;
  if ((form & 8) != 0) declared.kind = Blob::Kind::kMap;
  if ((form & 32) != 0) declared.kind = Blob::Kind::kSequence;
  declared.is_optional = (form & 64) != 0;
  return declared;
}

void ReadTensors(std::string_view file, const ValueInfo& declared) {
  Wanted wanted = {.unnamed = declared, .columns = {declared, declared}};
  wanted.columns[1].name.assign(1, 'b');
  wanted.named = [&](const std::string& name) {
    return name == "a" || name == "b" ? std::optional(declared) : std::nullopt;
  };
  std::vector<StoredBlob> blobs;
  Attempt([&] { blobs = DecodeTensorFile(CopyBytes(file), wanted); });
  for (const StoredBlob& stored : blobs) {
    for (const TensorFormat format : {TensorFormat::kNpy, TensorFormat::kPb, TensorFormat::kJson})
      Attempt([&] { EncodeTensorFile(stored, format, &declared); });
  }
}

}  // namespace caffe2_lite::fuzz

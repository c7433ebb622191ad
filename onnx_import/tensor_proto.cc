#include "onnx_import/tensor_proto.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <type_traits>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/base/stored_weight.h"
#include "caffe2_lite/base/types.h"
#include "storage/mapped_file.h"

namespace caffe2_lite {
namespace {

// How many elements share a stored byte. The first is in the lowest bits.
int ElementsPerByte(DType dtype) {
  if (TypeSet{DType::kUInt4, DType::kInt4, DType::kFloat4E2M1}.Contains(dtype)) return 2;
  return TypeSet{DType::kUInt2, DType::kInt2}.Contains(dtype) ? 4 : 1;
}

Shape ShapeOf(const onnx::TensorProto& proto) { return {proto.dims().begin(), proto.dims().end()}; }

SharedBytes BytesOf(Tensor tensor) {
  const auto owner = std::make_shared<const Tensor>(std::move(tensor));
  return {{owner, static_cast<const std::byte*>(owner->raw_data())}, owner->nbytes()};
}

Tensor Unpack(DType dtype, Shape shape, const SharedBytes& packed) {
  const int per_byte = ElementsPerByte(dtype);
  const int bits = 8 / per_byte;
  const int sign = dtype == DType::kInt4 || dtype == DType::kInt2 ? 1 << (bits - 1) : 0;
  Tensor tensor = Tensor::Uninitialized(dtype, std::move(shape));
  auto* const elements = static_cast<uint8_t*>(tensor.mutable_raw_data());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int field = (std::to_integer<int>(packed.data.get()[i / per_byte]) >> (i % per_byte * bits)) % (1 << bits);
    elements[i] = static_cast<uint8_t>((field ^ sign) - sign);
  }
  return tensor;
}

Tensor Pack(const Tensor& tensor) {
  const int per_byte = ElementsPerByte(tensor.dtype());
  const int bits = 8 / per_byte;
  const auto* const elements = static_cast<const uint8_t*>(tensor.raw_data());
  Tensor packed(DType::kUInt8, {CeilDiv(tensor.size(), per_byte)});
  auto* const bytes = packed.mutable_data<uint8_t>();
  for (int64_t i = 0; i < tensor.size(); ++i) bytes[i / per_byte] |= elements[i] % (1 << bits) << (i % per_byte * bits);
  return packed;
}

// Writers differ on whether a narrow word is sign-extended.
template <class Word, class Stored>
Word Narrow(Stored value, DType dtype) {
  if constexpr (sizeof(Word) < sizeof(Stored)) {
    C2L_CHECK(std::in_range<Word>(value) || std::in_range<std::make_signed_t<Word>>(value), "the stored value ", value,
              " does not fit ", dtype);
  }
  return static_cast<Word>(value);
}

// Each value of `field` is one Word of the raw data.
template <class Word, class Field>
Tensor FromField(const onnx::TensorProto& proto, const Field& field) {
  const DType dtype = DTypeFromNumber(proto.data_type());
  const size_t needed = RawDataSize(proto) / sizeof(Word);
  C2L_CHECK(std::cmp_equal(needed, field.size()), dtype, ShapeOf(proto), " needs ", needed, " values but has ",
            field.size());
  Tensor words = Tensor::Uninitialized(DTypeOf<Word>(), {field.size()});
  std::transform(field.begin(), field.end(), words.mutable_data<Word>(),
                 [&](auto value) { return Narrow<Word>(value, dtype); });
  return FromOnnx(proto, BytesOf(std::move(words)));
}

Tensor FromStrings(const onnx::TensorProto& proto) {
  const Shape shape = ShapeOf(proto);
  C2L_CHECK(NumElements(shape) == proto.string_data_size(), DType::kString, shape, " needs ", NumElements(shape),
            " values but has ", proto.string_data_size());
  return Tensor::FromValues<std::string>(shape, {proto.string_data().begin(), proto.string_data().end()});
}

}  // namespace

Tensor FromOnnx(const onnx::TensorProto& proto) {
  C2L_CHECK(proto.data_location() != onnx::TensorProto::EXTERNAL, "the tensor's data are in another file");
  if (!proto.raw_data().empty()) return FromOnnx(proto, CopyBytes(proto.raw_data()));
  switch (const DType dtype = DTypeFromNumber(proto.data_type())) {
    case DType::kString: return FromStrings(proto);
    case DType::kFloat32:
    case DType::kComplex64: return FromField<float>(proto, proto.float_data());
    case DType::kFloat64:
    case DType::kComplex128: return FromField<double>(proto, proto.double_data());
    case DType::kInt32: return FromField<int32_t>(proto, proto.int32_data());
    case DType::kInt64: return FromField<int64_t>(proto, proto.int64_data());
    case DType::kUInt32: return FromField<uint32_t>(proto, proto.uint64_data());
    case DType::kUInt64: return FromField<uint64_t>(proto, proto.uint64_data());
    default:
      return DTypeSize(dtype) == 2 ? FromField<uint16_t>(proto, proto.int32_data())
                                   : FromField<uint8_t>(proto, proto.int32_data());
  }
}

Tensor FromOnnx(const onnx::TensorProto& proto, const ByteRange& raw_data) {
  CheckRawDataSize(proto, raw_data.size());
  const DType dtype = DTypeFromNumber(proto.data_type());
  return ElementsPerByte(dtype) > 1 ? Unpack(dtype, ShapeOf(proto), raw_data.Load())
                                    : WeightFromBytes(dtype, ShapeOf(proto), raw_data);
}

void CheckRawDataSize(const onnx::TensorProto& proto, size_t size) {
  const size_t needed = RawDataSize(proto);
  C2L_CHECK(size == needed, DTypeFromNumber(proto.data_type()), ShapeOf(proto), " needs ", needed, " bytes but has ",
            size);
}

size_t RawDataSize(const onnx::TensorProto& proto) {
  C2L_CHECK(!proto.has_segment(), "a tensor stored in segments is not supported");
  const DType dtype = DTypeFromNumber(proto.data_type());
  C2L_CHECK(dtype != DType::kString, "strings cannot be stored as raw bytes");
  const int64_t words = CeilDiv(NumElements(ShapeOf(proto)), ElementsPerByte(dtype));
  return CheckedMul(words, static_cast<int64_t>(DTypeSize(dtype)));
}

SharedBytes ToRawData(const Tensor& tensor) {
  C2L_CHECK(tensor.dtype() != DType::kString, "strings cannot be stored as raw bytes");
  return BytesOf(ElementsPerByte(tensor.dtype()) > 1 ? Pack(tensor) : Transient(tensor));
}

onnx::TensorProto ToOnnx(const Tensor& tensor, const std::string& name) {
  onnx::TensorProto proto;
  proto.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  if (!name.empty()) proto.set_name(name);
  if (tensor.dtype() == DType::kString) {
    for (const std::string& value : tensor.values<std::string>()) proto.add_string_data(value);
  } else {
    proto.set_raw_data(std::string(AsChars(ToRawData(tensor))));
  }
  return proto;
}

}  // namespace caffe2_lite

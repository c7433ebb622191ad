#include "onnx_import/tensor_proto.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <type_traits>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/element_bits.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/base/sub_byte.h"
#include "caffe2_lite/base/types.h"
#include "caffe2_lite/files/mapped_file.h"
#include "caffe2_lite/memory/stored_weight.h"

namespace caffe2_lite {
namespace {

// Such elements are stored as a stream of bits, with the first in the lowest ones.
bool IsPacked(DType dtype) { return ElementBits(dtype) < 8; }

int64_t PackedBytes(DType dtype, int64_t elements) { return CeilDiv(CheckedMul(elements, ElementBits(dtype)), 8); }

Shape ShapeOf(const onnx::TensorProto& proto) { return {proto.dims().begin(), proto.dims().end()}; }

SharedBytes BytesOf(Tensor tensor) {
  const auto owner = std::make_shared<const Tensor>(std::move(tensor));
  return {{owner, static_cast<const std::byte*>(owner->raw_data())}, owner->nbytes()};
}

Tensor Pack(const Tensor& tensor) {
  Tensor packed = Tensor::Uninitialized(DType::kUInt8, {PackedBytes(tensor.dtype(), tensor.size())});
  PackBits(static_cast<const uint8_t*>(tensor.raw_data()), ElementBits(tensor.dtype()), tensor.size(),
           packed.mutable_data<uint8_t>());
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

// Unlike the narrower types, these have one element in each value of the field.
Tensor FromSixBitValues(const onnx::TensorProto& proto, DType dtype) {
  const Shape shape = ShapeOf(proto);
  C2L_CHECK(NumElements(shape) == proto.int32_data_size(), dtype, shape, " needs ", NumElements(shape),
            " values but has ", proto.int32_data_size());
  Tensor tensor = Tensor::Uninitialized(dtype, shape);
  std::ranges::transform(proto.int32_data(), static_cast<uint8_t*>(tensor.mutable_raw_data()), [&](int32_t value) {
    C2L_CHECK(value >= 0 && value < 1 << ElementBits(dtype), "the stored value ", value, " does not fit ", dtype);
    return static_cast<uint8_t>(value);
  });
  return tensor;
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
    case DType::kFloat6E2M3:
    case DType::kFloat6E3M2: return FromSixBitValues(proto, dtype);
    default:
      return DTypeSize(dtype) == 2 ? FromField<uint16_t>(proto, proto.int32_data())
                                   : FromField<uint8_t>(proto, proto.int32_data());
  }
}

Tensor FromOnnx(const onnx::TensorProto& proto, const ByteRange& raw_data) {
  CheckRawDataSize(proto, raw_data.size());
  const DType dtype = DTypeFromNumber(proto.data_type());
  return IsPacked(dtype) ? WeightFromBits(dtype, ShapeOf(proto), raw_data)
                         : WeightFromBytes(dtype, ShapeOf(proto), raw_data);
}

void CheckRawDataSize(const onnx::TensorProto& proto, size_t size) {
  const size_t needed = RawDataSize(proto);
  C2L_CHECK(size == needed, DTypeFromNumber(proto.data_type()), ShapeOf(proto), " needs ", needed, " bytes but has ",
            size);
}

size_t RawDataSize(const onnx::TensorProto& proto) {
  C2L_CHECK(!proto.has_segment(), ErrorCode::kUnsupported, "a tensor stored in segments is not supported");
  const DType dtype = DTypeFromNumber(proto.data_type());
  C2L_CHECK(dtype != DType::kString, "strings cannot be stored as raw bytes");
  const int64_t elements = NumElements(ShapeOf(proto));
  return IsPacked(dtype) ? PackedBytes(dtype, elements) : CheckedMul(elements, static_cast<int64_t>(DTypeSize(dtype)));
}

SharedBytes ToRawData(const Tensor& tensor) {
  C2L_CHECK(tensor.dtype() != DType::kString, "strings cannot be stored as raw bytes");
  return BytesOf(IsPacked(tensor.dtype()) ? Pack(Transient(tensor)) : Transient(tensor));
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

#include "caffe2_lite/net/tensor_proto.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/base/types.h"
#include "caffe2_lite/memory/raw_tensor.h"
#include "caffe2_lite/memory/stored_weight.h"

namespace caffe2_lite {
namespace {

// The types that Caffe2 lacks are numbered from here.
constexpr int kExtensionBase = 100;

constexpr std::array<std::pair<DType, TensorProto::DataType>, 13> kCaffe2Types = {{
    {DType::kUndefined, TensorProto::UNDEFINED},
    {DType::kFloat32, TensorProto::FLOAT},
    {DType::kInt32, TensorProto::INT32},
    {DType::kString, TensorProto::STRING},
    {DType::kBool, TensorProto::BOOL},
    {DType::kUInt8, TensorProto::UINT8},
    {DType::kUInt8, TensorProto::BYTE},
    {DType::kInt8, TensorProto::INT8},
    {DType::kUInt16, TensorProto::UINT16},
    {DType::kInt16, TensorProto::INT16},
    {DType::kInt64, TensorProto::INT64},
    {DType::kFloat16, TensorProto::FLOAT16},
    {DType::kFloat64, TensorProto::DOUBLE},
}};

using Int32FieldTypes = TypeList<int32_t, bool, uint8_t, int8_t, uint16_t, int16_t>;

// A tensor of `dtype` whose elements, held as T, are converted from a repeated field.
template <class T, class Field>
Tensor FromField(DType dtype, const Shape& shape, const Field& field) {
  C2L_CHECK(NumElements(shape) == field.size(), dtype, shape, " needs ", NumElements(shape), " values but has ",
            field.size());
  Tensor tensor = Tensor::Uninitialized(dtype, shape);
  std::transform(field.begin(), field.end(), static_cast<T*>(tensor.mutable_raw_data()),
                 [](const auto& value) { return static_cast<T>(value); });
  return tensor;
}

Tensor FromString(DType dtype, const Shape& shape, const std::string& bytes) {
  const std::shared_ptr<void> copy = AllocateHost(bytes.size());
  std::ranges::copy(bytes, static_cast<char*>(copy.get()));
  return TensorFromBytes(dtype, shape, {std::static_pointer_cast<const std::byte>(copy), bytes.size()});
}

Tensor FromTypedFields(DType dtype, const Shape& shape, const TensorProto& proto) {
  if (proto.data_type() == TensorProto::BYTE) return FromString(dtype, shape, proto.byte_data());
  switch (dtype) {
    case DType::kFloat32: return FromField<float>(dtype, shape, proto.float_data());
    case DType::kFloat64: return FromField<double>(dtype, shape, proto.double_data());
    case DType::kInt64: return FromField<int64_t>(dtype, shape, proto.int64_data());
    case DType::kString: return FromField<std::string>(dtype, shape, proto.string_data());
    case DType::kFloat16: return FromField<uint16_t>(dtype, shape, proto.int32_data());
    default:
      C2L_CHECK(Int32FieldTypes::kSet.Contains(dtype), "a tensor of ", dtype, " must be stored as raw_data");
      return Int32FieldTypes::Dispatch(dtype,
                                       [&]<class T>() { return FromField<T>(dtype, shape, proto.int32_data()); });
  }
}

// Returns false if the type has no field of its own.
bool ToTypedFields(const Tensor& tensor, TensorProto& proto) {
  const auto append = [&]<class T>(auto* field, const T* data) { field->Add(data, data + tensor.size()); };
  switch (tensor.dtype()) {
    case DType::kFloat32: append(proto.mutable_float_data(), tensor.data<float>()); return true;
    case DType::kFloat64: append(proto.mutable_double_data(), tensor.data<double>()); return true;
    case DType::kInt64: append(proto.mutable_int64_data(), tensor.data<int64_t>()); return true;
    case DType::kString: append(proto.mutable_string_data(), tensor.data<std::string>()); return true;
    default:
      if (!Int32FieldTypes::kSet.Contains(tensor.dtype())) return false;
      Int32FieldTypes::Dispatch(tensor.dtype(),
                                [&]<class T>() { append(proto.mutable_int32_data(), tensor.data<T>()); });
      return true;
  }
}

}  // namespace

DType FromProto(TensorProto::DataType type) {
  if (type > kExtensionBase) return DTypeFromNumber(type - kExtensionBase);
  for (const auto& [dtype, stored] : kCaffe2Types) {
    if (stored == type) return dtype;
  }
  Fail(ErrorCode::kUnsupported, "the element type ", TensorProto::DataType_Name(type), " is not supported");
}

TensorProto::DataType ToProto(DType dtype) {
  for (const auto& [ours, stored] : kCaffe2Types) {
    if (ours == dtype) return stored;
  }
  return static_cast<TensorProto::DataType>(kExtensionBase + static_cast<int>(dtype));
}

Tensor FromProto(const TensorProto& proto, const ExternalReader& external) {
  C2L_CHECK(!proto.has_segment(), ErrorCode::kUnsupported, "a tensor stored in segments is not supported");
  // Protobuf moves an enum value that it does not know to the unknown fields, which would leave the default, FLOAT.
  C2L_CHECK(proto.unknown_fields().empty(), "the tensor has an unknown element type or field");
  const DType dtype = FromProto(proto.data_type());
  const Shape shape(proto.dims().begin(), proto.dims().end());
  if (proto.storage_type() == TensorProto::EXTERNAL) {
    const ExternalLocation location{proto.external_data().record_id(), proto.external_data().offset()};
    C2L_CHECK(external, "the tensor's data is in ", Quoted(location.file), ", so the net must be loaded from its path");
    return WeightFromBytes(dtype, shape, external(location, ByteSize(dtype, shape)));
  }
  return proto.has_raw_data() ? FromString(dtype, shape, proto.raw_data()) : FromTypedFields(dtype, shape, proto);
}

TensorProto ToProto(const Tensor& tensor, const EncodeOptions& options) {
  TensorProto proto;
  proto.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  proto.set_data_type(ToProto(tensor.dtype()));
  const bool strings = tensor.dtype() == DType::kString;
  if (const auto location = options.external && !strings ? options.external(tensor) : std::nullopt) {
    proto.set_storage_type(TensorProto::EXTERNAL);
    proto.mutable_external_data()->set_record_id(location->file);
    proto.mutable_external_data()->set_offset(location->offset);
  } else if (!((options.readable || strings) && ToTypedFields(Transient(tensor), proto))) {
    proto.set_storage_type(TensorProto::RAW);
    proto.mutable_raw_data()->resize(tensor.nbytes());
    ReadElements(tensor, 0, tensor.size(), proto.mutable_raw_data()->data());
  }
  return proto;
}

}  // namespace caffe2_lite

#include "predictor/tensor_files/blob_proto.h"

#include <onnx/onnx-data_pb.h>

#include <climits>
#include <cstddef>
#include <utility>
#include <vector>

#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/types.h"
#include "onnx_import/parse_message.h"
#include "onnx_import/tensor_proto.h"

namespace caffe2_lite {
namespace {

using onnx::MapProto;
using onnx::OptionalProto;
using onnx::SequenceProto;

template <class Byte>
Byte* ElementAt(Byte* data, DType dtype, int64_t index) {
  return data + index * static_cast<int64_t>(DTypeSize(dtype));
}

// Decoding. `declared` gives the types of a map that has no entries.

Blob Decode(const onnx::TensorProto& proto, const ValueInfo& /*declared*/) { return FromOnnx(proto); }
Blob Decode(const SequenceProto& proto, const ValueInfo& declared);

// The message holds the values of a map as a sequence of scalars.
Tensor DecodeValues(const SequenceProto& proto, const ValueInfo& declared) {
  const Blob blob = Decode(proto, declared);
  const Blob::Sequence& scalars = blob.sequence();
  if (scalars.empty()) return {declared.dtype == DType::kUndefined ? DType::kFloat32 : declared.dtype, {0}};
  Tensor values(scalars[0].tensor().dtype(), {std::ssize(scalars)});
  for (int64_t i = 0; i < values.size(); ++i) {
    const Tensor& scalar = scalars[i].tensor();
    C2L_CHECK(scalar.size() == 1 && scalar.dtype() == values.dtype(), "a value of a map is ", Describe(scalar),
              " but must be one ", values.dtype());
    CopyElements(values.dtype(), scalar.raw_data(),
                 ElementAt(static_cast<std::byte*>(values.mutable_raw_data()), values.dtype(), i), 1);
  }
  return values;
}

template <class Field>
Tensor ToTensor(const Field& field) {
  return Tensor::FromValues({field.size()}, std::vector<typename Field::value_type>(field.begin(), field.end()));
}

Blob Decode(const MapProto& proto, const ValueInfo& declared) {
  const bool has_strings = proto.key_type() == onnx::TensorProto::STRING;
  return Blob(Blob::Map{has_strings ? ToTensor(proto.string_keys()) : ToTensor(proto.keys()),
                        DecodeValues(proto.values(), declared)});
}

Blob Decode(const OptionalProto& proto, const ValueInfo& declared) {
  C2L_CHECK(!proto.has_sparse_tensor_value(), ErrorCode::kUnsupported, "an optional sparse tensor is not supported");
  if (proto.has_tensor_value()) return Decode(proto.tensor_value(), declared);
  if (proto.has_sequence_value()) return Decode(proto.sequence_value(), declared);
  if (proto.has_map_value()) return Decode(proto.map_value(), declared);
  return proto.has_optional_value() ? Decode(proto.optional_value(), declared) : Blob();
}

Blob Decode(const SequenceProto& proto, const ValueInfo& declared) {
  C2L_CHECK(proto.sparse_tensor_values().empty(), ErrorCode::kUnsupported,
            "a sequence of sparse tensors is not supported");
  Blob::Sequence sequence;
  const auto append = [&](const auto& elements) {
    for (const auto& element : elements) sequence.push_back(Decode(element, declared));
  };
  append(proto.tensor_values());
  append(proto.sequence_values());
  append(proto.map_values());
  append(proto.optional_values());
  return Blob(std::move(sequence));
}

// A TensorProto parses as any of these, with its data in fields that they do not have.
template <class Message>
StoredBlob DecodeAs(std::string_view bytes, const ValueInfo& declared) {
  Message message;
  C2L_CHECK(ParseMessage(bytes, message) && message.unknown_fields().empty(), Quoted(declared.name), " is ",
            Describe(declared), ", but the file is not an ONNX ", Message::descriptor()->name(),
            ", or it is truncated");
  return {message.name(), Decode(message, declared)};
}

// Encoding.

void Encode(const Blob::Map& map, MapProto& proto) {
  proto.set_key_type(static_cast<int>(map.keys.dtype()));
  if (map.keys.dtype() == DType::kString) {
    for (const std::string& key : map.keys.values<std::string>()) proto.add_string_keys(key);
  } else {
    for (const int64_t key : ToInt64s(map.keys)) proto.add_keys(key);
  }
  SequenceProto& values = *proto.mutable_values();
  values.set_elem_type(SequenceProto::TENSOR);
  Tensor scalar(map.values.dtype(), {});
  for (int64_t i = 0; i < map.values.size(); ++i) {
    CopyElements(scalar.dtype(), ElementAt(static_cast<const std::byte*>(map.values.raw_data()), scalar.dtype(), i),
                 scalar.mutable_raw_data(), 1);
    *values.add_tensor_values() = ToOnnx(scalar);
  }
}

void Encode(const Blob::Sequence& sequence, SequenceProto& proto) {
  proto.set_elem_type(SequenceProto::TENSOR);
  for (const Blob& element : sequence) {
    C2L_CHECK(element.kind() == sequence[0].kind(), "a SequenceProto cannot hold both ", Describe(sequence[0]), " and ",
              Describe(element));
    if (element.is_tensor()) {
      *proto.add_tensor_values() = ToOnnx(element.tensor());
    } else if (element.kind() == Blob::Kind::kMap) {
      proto.set_elem_type(SequenceProto::MAP);
      Encode(element.map(), *proto.add_map_values());
    } else {
      proto.set_elem_type(SequenceProto::SEQUENCE);
      Encode(element.sequence(), *proto.add_sequence_values());
    }
  }
}

void Encode(const Blob& blob, OptionalProto& proto) {
  switch (blob.kind()) {
    case Blob::Kind::kEmpty: return proto.set_elem_type(OptionalProto::UNDEFINED);
    case Blob::Kind::kTensor:
      *proto.mutable_tensor_value() = ToOnnx(blob.tensor());
      return proto.set_elem_type(OptionalProto::TENSOR);
    case Blob::Kind::kSequence:
      Encode(blob.sequence(), *proto.mutable_sequence_value());
      return proto.set_elem_type(OptionalProto::SEQUENCE);
    case Blob::Kind::kMap:
      Encode(blob.map(), *proto.mutable_map_value());
      return proto.set_elem_type(OptionalProto::MAP);
  }
}

std::string Serialize(const google::protobuf::MessageLite& message) {
  C2L_CHECK(message.ByteSizeLong() <= INT_MAX, "a .pb file cannot hold more than 2 GB; the npy format can");
  return message.SerializeAsString();
}

template <class Message, class Value>
std::string EncodeAs(const std::string& name, const Value& value) {
  Message message;
  message.set_name(name);
  Encode(value, message);
  return Serialize(message);
}

}  // namespace

StoredBlob DecodeBlobProto(std::string_view bytes, const ValueInfo& declared) {
  if (declared.is_optional) return DecodeAs<OptionalProto>(bytes, declared);
  return declared.kind == Blob::Kind::kMap ? DecodeAs<MapProto>(bytes, declared)
                                           : DecodeAs<SequenceProto>(bytes, declared);
}

std::string EncodeBlobProto(const StoredBlob& stored, bool is_optional) {
  const auto& [name, blob] = stored;
  if (is_optional || blob.empty()) return EncodeAs<OptionalProto>(name, blob);
  if (blob.is_tensor()) return Serialize(ToOnnx(blob.tensor(), name));
  return blob.kind() == Blob::Kind::kMap ? EncodeAs<MapProto>(name, blob.map())
                                         : EncodeAs<SequenceProto>(name, blob.sequence());
}

}  // namespace caffe2_lite

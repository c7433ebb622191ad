#pragma once

#include <google/protobuf/arena.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/message_lite.h>
#include <google/protobuf/unknown_field_set.h>

#include <climits>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "caffe2_lite/base/budget.h"

namespace caffe2_lite {

// A subgraph or a subnet lies three messages below its parent. The rest is for the types of inputs and outputs.
inline int MaxMessageDepth() { return 3 * CurrentLimits().nesting + 32; }

// A message to parse into. Outside an arena, protobuf leaks if an allocation fails.
template <class Message>
Message& CreateMessage(google::protobuf::Arena& arena) {
  return *static_cast<Message*>(Message::default_instance().New(&arena));
}

// Parses protobuf's binary form. Returns false if the bytes are malformed, nest too deep or exceed its limit of 2 GB.
inline bool ParseMessage(std::string_view bytes, google::protobuf::MessageLite& message) {
  if (bytes.size() > INT_MAX) return false;
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  stream.SetRecursionLimit(MaxMessageDepth());
  return message.ParseFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

// The strings or messages of a field that is newer than the library that parsed it.
inline std::vector<std::string> UnknownFields(const google::protobuf::UnknownFieldSet& fields, int number) {
  std::vector<std::string> values;
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.number() == number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) {
      values.emplace_back(field.length_delimited());
    }
  }
  return values;
}

}  // namespace caffe2_lite

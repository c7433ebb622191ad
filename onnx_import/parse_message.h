#pragma once

#include <google/protobuf/arena.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/message_lite.h>

#include <climits>
#include <cstdint>
#include <string_view>

#include "caffe2_lite/base/budget.h"

namespace caffe2_lite {

// A subgraph or a subnet lies three messages below its parent. The rest is for the types of inputs and outputs.
inline int MaxMessageDepth() { return 3 * CurrentLimits().nesting + 32; }

// A message to parse into. Outside an arena, protobuf leaks if an allocation fails.
template <class Message>
Message& CreateMessage(google::protobuf::Arena& arena) {
  return *google::protobuf::Arena::CreateMessage<Message>(&arena);
}

// Parses protobuf's binary form. Returns false if the bytes are malformed, nest too deep or exceed its limit of 2 GB.
inline bool ParseMessage(std::string_view bytes, google::protobuf::MessageLite& message) {
  if (bytes.size() > INT_MAX) return false;
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  stream.SetRecursionLimit(MaxMessageDepth());
  return message.ParseFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

}  // namespace caffe2_lite

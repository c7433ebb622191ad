// Mutating any protobuf message, by reflection.
#pragma once

#include <google/protobuf/message.h>

#include <string>
#include <vector>

#include "tests/fuzz/mutation/dice.h"

namespace caffe2_lite::fuzz {

using google::protobuf::Message;

// `root` and every message inside it.
std::vector<Message*> AllMessages(Message& root);

template <class T>
std::vector<T*> AllOfType(Message& root) {
  std::vector<T*> found;
  for (Message* message : AllMessages(root)) {
    if (message->GetDescriptor() == T::descriptor()) found.push_back(static_cast<T*>(message));
  }
  return found;
}

// Changes, adds or removes a value of one of the message's own fields.
void MutateField(Message& message, const google::protobuf::FieldDescriptor& field, Dice& dice);

// The same for some field of some message inside `root`.
void MutateAnyField(Message& root, Dice& dice);

// Mutates a serialised message of the type of `scratch`: a field, or now and then the bytes.
void MutateSerialized(std::string& bytes, Message& scratch, Dice& dice);

}  // namespace caffe2_lite::fuzz

#include "tests/fuzz/mutation/fields.h"

#include <google/protobuf/reflection.h>

#include <memory>

#include "tests/fuzz/mutation/bytes.h"

namespace caffe2_lite::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Reflection;

template <class T>
T Mutated(T value, Dice& dice) {
  if constexpr (std::is_same_v<T, std::string>) {
    MutateBytes(value);
    return value;
  } else if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(dice.Real(value));
  } else {
    return static_cast<T>(dice.Integer(static_cast<int64_t>(value)));
  }
}

template <class T>
void MutateValue(Message& message, const FieldDescriptor& field, Dice& dice, auto get, auto set) {
  const Reflection& reflection = *message.GetReflection();
  if (!field.is_repeated())
    return (reflection.*set)(&message, &field, Mutated((reflection.*get)(message, &field), dice));
  const auto list = reflection.GetMutableRepeatedFieldRef<T>(&message, &field);
  if (list.empty()) return list.Add(Mutated(T(), dice));
  const int index = dice.Below(list.size());
  if (dice.OneIn(6)) return list.Add(list.Get(index));
  const T value = Mutated(list.Get(index), dice);
  const bool all = dice.OneIn(4);
  for (int i = 0; i < list.size(); ++i) {
    if (all || i == index) list.Set(i, value);
  }
}

// Adds an empty one, or a copy of a message of that type from nearby, which also nests them deeper.
void AddMessage(Message& message, const FieldDescriptor& field, Dice& dice) {
  std::vector<Message*> models = AllMessages(message);
  std::erase_if(models, [&](const Message* model) { return model->GetDescriptor() != field.message_type(); });
  const std::string bytes = models.empty() || dice.OneIn(4) ? "" : dice.Pick(models)->SerializePartialAsString();
  const Reflection& reflection = *message.GetReflection();
  Message* const added =
      field.is_repeated() ? reflection.AddMessage(&message, &field) : reflection.MutableMessage(&message, &field);
  if (!added->ParsePartialFromString(bytes)) added->Clear();
}

std::vector<const FieldDescriptor*> PresentFields(const Message& message) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  return fields;
}

}  // namespace

std::vector<Message*> AllMessages(Message& root) {
  std::vector<Message*> messages = {&root};
  for (size_t next = 0; next < messages.size(); ++next) {
    Message* const message = messages[next];
    const Reflection& reflection = *message->GetReflection();
    for (const FieldDescriptor* field : PresentFields(*message)) {
      if (field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) continue;
      if (!field->is_repeated()) messages.push_back(reflection.MutableMessage(message, field));
      for (int i = 0; field->is_repeated() && i < reflection.FieldSize(*message, field); ++i)
        messages.push_back(reflection.MutableRepeatedMessage(message, field, i));
    }
  }
  return messages;
}

void MutateField(Message& message, const FieldDescriptor& field, Dice& dice) {
  using R = Reflection;
  const Reflection& reflection = *message.GetReflection();
  if (dice.OneIn(16)) return reflection.ClearField(&message, &field);
  if (const int size = field.is_repeated() ? reflection.FieldSize(message, &field) : 0; size > 0 && dice.OneIn(5)) {
    reflection.SwapElements(&message, &field, dice.Below(size), size - 1);
    if (dice.OneIn(2)) reflection.RemoveLast(&message, &field);
    return;
  }
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32: return MutateValue<int32_t>(message, field, dice, &R::GetInt32, &R::SetInt32);
    case FieldDescriptor::CPPTYPE_INT64: return MutateValue<int64_t>(message, field, dice, &R::GetInt64, &R::SetInt64);
    case FieldDescriptor::CPPTYPE_UINT32:
      return MutateValue<uint32_t>(message, field, dice, &R::GetUInt32, &R::SetUInt32);
    case FieldDescriptor::CPPTYPE_UINT64:
      return MutateValue<uint64_t>(message, field, dice, &R::GetUInt64, &R::SetUInt64);
    case FieldDescriptor::CPPTYPE_FLOAT: return MutateValue<float>(message, field, dice, &R::GetFloat, &R::SetFloat);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return MutateValue<double>(message, field, dice, &R::GetDouble, &R::SetDouble);
    case FieldDescriptor::CPPTYPE_BOOL: return MutateValue<bool>(message, field, dice, &R::GetBool, &R::SetBool);
    case FieldDescriptor::CPPTYPE_STRING: {
      void (R::*set)(Message*, const FieldDescriptor*, std::string) const = &R::SetString;
      return MutateValue<std::string>(message, field, dice, &R::GetString, set);
    }
    case FieldDescriptor::CPPTYPE_ENUM: {
      const auto* value = field.enum_type()->value(dice.Below(field.enum_type()->value_count()));
      return field.is_repeated() ? reflection.AddEnum(&message, &field, value)
                                 : reflection.SetEnum(&message, &field, value);
    }
    case FieldDescriptor::CPPTYPE_MESSAGE: return AddMessage(message, field, dice);
  }
}

void MutateAnyField(Message& root, Dice& dice) {
  const std::vector<Message*> messages = AllMessages(root);
  Message& message = *dice.Pick(messages);
  const std::vector<const FieldDescriptor*> present = PresentFields(message);
  const auto& type = *message.GetDescriptor();
  if (type.field_count() == 0) return;
  MutateField(message,
              present.empty() || dice.OneIn(3) ? *type.field(dice.Below(type.field_count())) : *dice.Pick(present),
              dice);
}

void MutateSerialized(std::string& bytes, Message& scratch, Dice& dice) {
  if (dice.OneIn(8) || !scratch.ParsePartialFromString(bytes)) return MutateBytes(bytes);
  MutateAnyField(scratch, dice);
  bytes = scratch.SerializePartialAsString();
}

}  // namespace caffe2_lite::fuzz

// Reads a TensorProto, SequenceProto, MapProto or OptionalProto.
#include <onnx/onnx-data_pb.h>

#include <array>

#include "tests/fuzz/harness/attempt.h"
#include "tests/fuzz/harness/read_tensors.h"
#include "tests/fuzz/mutation/bytes.h"
#include "tests/fuzz/mutation/fields.h"

namespace caffe2_lite::fuzz {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view file = AsText(data, size);
  const ValueInfo declared = TakeDeclaration(file);
  ReadTensors(file, declared);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  Dice dice(seed);
  if (dice.OneIn(4)) return Deliver("", data, size, max_size);
  std::string_view file = AsText(data, size);
  const ValueInfo declared = TakeDeclaration(file);
  onnx::TensorProto tensor;
  onnx::SequenceProto sequence;
  onnx::MapProto map;
  onnx::OptionalProto optional;
  const std::array<Message*, 4> by_kind = {&optional, &tensor, &sequence, &map};
  std::string mutated(file);
  MutateSerialized(mutated, *by_kind[declared.is_optional ? 0 : static_cast<int>(declared.kind)], dice);
  return Deliver(mutated.append(AsText(data, size).substr(file.size())), data, size, max_size);
}

}  // namespace caffe2_lite::fuzz

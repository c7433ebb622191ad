#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <variant>
#include <vector>

#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

class PersistentSequence;

// What a name in a workspace holds: a tensor, a sequence, a map, or nothing. An optional is a blob that may be empty.
// Copies are cheap, as they are for Tensor.
class Blob {
 public:
  enum class Kind : uint8_t { kEmpty, kTensor, kSequence, kMap };

  using Sequence = std::vector<Blob>;

  // Entry i maps keys[i] to values[i]. Both tensors are 1-D.
  struct Map {
    Tensor keys;
    Tensor values;
  };

  Blob() = default;
  Blob(Tensor tensor) : value_(std::move(tensor)) {}  // NOLINT(google-explicit-constructor): a tensor is a blob.
  explicit Blob(Sequence sequence);
  explicit Blob(Map map);

  Kind kind() const { return static_cast<Kind>(value_.index()); }
  bool empty() const { return kind() == Kind::kEmpty; }
  bool is_tensor() const { return kind() == Kind::kTensor; }

  // Each of these throws if the blob is of another kind.
  const Tensor& tensor() const&;
  Tensor tensor() &&;
  const Sequence& sequence() const;
  const Map& map() const;

 private:
  friend class PersistentSequence;

  void CheckKind(Kind requested) const;

  std::variant<std::monostate, Tensor, std::shared_ptr<const PersistentSequence>, std::shared_ptr<const Map>> value_;
};

}  // namespace caffe2_lite

#include "caffe2_lite/blob.h"

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/persistent_sequence.h"

namespace caffe2_lite {

Blob::Blob(Sequence sequence) : value_(std::make_shared<const PersistentSequence>(std::move(sequence))) {}

Blob::Blob(Map map) {
  C2L_CHECK(map.keys.rank() == 1 && map.keys.shape() == map.values.shape(),
            "a map needs 1-D keys and values of one length, not ", map.keys.shape(), " and ", map.values.shape());
  value_ = std::make_shared<const Map>(std::move(map));
}

const Tensor& Blob::tensor() const& {
  CheckKind(Kind::kTensor);
  return std::get<Tensor>(value_);
}

Tensor Blob::tensor() && {
  CheckKind(Kind::kTensor);
  return std::move(std::get<Tensor>(value_));
}

const Blob::Sequence& Blob::sequence() const { return PersistentSequence::Of(*this).elements(); }

const Blob::Map& Blob::map() const {
  CheckKind(Kind::kMap);
  return *std::get<std::shared_ptr<const Map>>(value_);
}

void Blob::CheckKind(Kind requested) const {
  C2L_CHECK(kind() == requested, "the blob is ", Describe(*this), ", not a ", KindName(requested));
}

}  // namespace caffe2_lite

#pragma once

#include <cstddef>
#include <memory>

namespace caffe2_lite {

// AllocateHost for weights, packed or not, which live long and are read on every run. All but the smallest blocks lie
// end to end in huge pages, so that a model takes few page faults to load and few TLB entries to run.
std::shared_ptr<void> AllocatePacked(size_t bytes);

}  // namespace caffe2_lite

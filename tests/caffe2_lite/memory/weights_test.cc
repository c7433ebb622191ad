// Deferred tensors, weights in mapped files, and the memory of packed ones.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <numeric>

#include "caffe2_lite/memory/deferred_tensor.h"
#include "caffe2_lite/memory/mapping.h"
#include "caffe2_lite/memory/packed_memory.h"
#include "caffe2_lite/memory/stored_weight.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "tests/support/onnx_files.h"
#include "tests/support/run.h"

namespace caffe2_lite {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// Element i is i.
Tensor Counting(Shape shape, std::atomic<int64_t>& elements_read) {
  return DeferredTensor(DType::kFloat32, std::move(shape), [&](int64_t first, int64_t count, void* to) {
    std::iota(static_cast<float*>(to), static_cast<float*>(to) + count, static_cast<float>(first));
    elements_read += count;
  });
}

TEST(DeferredTensor, IsMadeOnceForAllItsCopiesAndThreads) {
  std::atomic<int64_t> read = 0;
  const Tensor tensor = Counting({2, 2}, read);
  const Tensor flat = tensor.Reshaped({4});
  EXPECT_EQ(IdentityOf(flat), IdentityOf(tensor));
  EXPECT_EQ(read, 0);
  ParallelFor(4, 64, [&](int64_t, int) { EXPECT_THAT(flat.values<float>(), ElementsAre(0, 1, 2, 3)); });
  EXPECT_EQ(tensor.raw_data(), flat.raw_data());
  EXPECT_EQ(read, 4);
}

TEST(DeferredTensor, StaysDeferredWhenItIsReadOrACopyIsWritten) {
  std::atomic<int64_t> read = 0;
  const Tensor tensor = Counting({4}, read);
  std::vector<float> part(2);
  ReadElements(tensor, 1, 2, part.data());
  EXPECT_THAT(part, ElementsAre(1, 2));
  Tensor copy = tensor;
  copy.mutable_data<float>()[0] = 9;
  EXPECT_THAT(copy, TensorEq(Floats({4}, {9, 1, 2, 3})));
  EXPECT_THAT(Transient(tensor), TensorEq(Floats({4}, {0, 1, 2, 3})));
  read = 0;
  EXPECT_EQ(*tensor.data<float>(), 0);
  EXPECT_EQ(read, 4);
}

class MappedWeight : public testing::Test {
 protected:
  // The weight that lies this far into a new file.
  Tensor Map(size_t offset) const {
    const std::string bytes(static_cast<const char*>(values_.raw_data()), values_.nbytes());
    const std::filesystem::path path = folder_.Write("weights", std::string(offset, ' ') + bytes);
    const int descriptor = open(path.c_str(), O_RDONLY);
    const SharedBytes file = MapOpenFile(descriptor, offset + bytes.size(), path).value_or(SharedBytes{});
    close(descriptor);
    return WeightFromBytes(DType::kFloat32, values_.shape(), file.Slice(offset, bytes.size()));
  }

  ScratchFolder folder_;
  Tensor values_ = RandomFloats({300, 70});
};

TEST_F(MappedWeight, IsAlignedAndReadableAgainAtAnyOffset) {
  for (const size_t offset : {0, 1, 2, 3, 4}) {
    const Tensor weight = Map(offset);
    EXPECT_THAT(Transient(weight), TensorEq(values_));
    EXPECT_THAT(weight, TensorEq(values_));
    EXPECT_TRUE(IsAlignedFor(DType::kFloat32, weight.raw_data()));
    EXPECT_EQ(weight.raw_data() == StoredBytes(weight), offset % sizeof(float) == 0);
  }
}

TEST_F(MappedWeight, OutlivesAFileThatIsReplacedOrRemoved) {
  const Tensor weight = Map(1);
  std::filesystem::rename(folder_.Write("other", "new"), folder_ / "weights");
  EXPECT_THAT(Transient(weight), TensorEq(values_));
  std::filesystem::remove(folder_ / "weights");
  EXPECT_THAT(weight, TensorEq(values_));
}

TEST_F(MappedWeight, RefusesAFileThatWasOverwritten) {
  const Tensor weight = Map(1);
  std::filesystem::resize_file(folder_ / "weights", 10);
  EXPECT_THAT(ErrorOf([&] { weight.raw_data(); }), AllOf(HasSubstr("/weights\""), HasSubstr("has been written to")));
}

TEST(PackedMemory, BlocksStayApartAndOutliveTheirNeighbours) {
  const std::vector<size_t> sizes = {100, 70'000, 3'000'001, 65'536, 140'000'000, 500'000};
  std::vector<std::shared_ptr<void>> blocks;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const std::shared_ptr<void> neighbour = AllocatePacked(100'000);
    blocks.push_back(AllocatePacked(sizes[i]));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(blocks[i].get()) % kAlignment, 0);
    std::memset(blocks[i].get(), static_cast<int>(i + 1), sizes[i]);
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    const auto* const bytes = static_cast<const uint8_t*>(blocks[i].get());
    EXPECT_EQ(bytes[0], i + 1);
    EXPECT_EQ(std::memcmp(bytes, bytes + 1, sizes[i] - 1), 0);
  }
}

}  // namespace
}  // namespace caffe2_lite

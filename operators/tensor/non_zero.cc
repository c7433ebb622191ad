#include <algorithm>
#include <array>
#include <complex>
#include <cstring>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "caffe2_lite/execution/caller.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/converter.h"

namespace caffe2_lite {
namespace {

using ComplexTypes = TypeList<std::complex<float>, std::complex<double>>;

Tensor ToBools(const Tensor& x, int threads) {
  if (x.dtype() == DType::kBool) return x;
  Tensor bools = Tensor::Uninitialized(DType::kBool, x.shape());
  if (x.dtype() == DType::kString) {
    std::ranges::transform(x.values<std::string>(), bools.mutable_data<bool>(),
                           [](const std::string& text) { return !text.empty(); });
  } else if (ComplexTypes::kSet.Contains(x.dtype())) {
    ComplexTypes::Dispatch(x.dtype(), [&]<class T>() {
      std::ranges::transform(x.values<T>(), bools.mutable_data<bool>(), [](T number) { return number != T{}; });
    });
  } else {
    Converter(x.dtype(), DType::kBool)(x.raw_data(), bools.mutable_raw_data(), x.size(), threads);
  }
  return bools;
}

// The flags are counted and then listed in chunks, which threads share.
constexpr int64_t kChunk = 4096;
constexpr int64_t kChunksCountedPerTask = 64;
constexpr int64_t kChunksListedPerTask = 8;

using Places = std::array<uint16_t, kChunk>;

int64_t CountSet(std::span<const uint8_t> flags) {
  // Whole blocks have a fixed length, without which the compiler does not vectorise at -O2. A byte holds their count.
  constexpr size_t kBlock = 128;
  int64_t count = 0;
  for (; flags.size() >= kBlock; flags = flags.subspan(kBlock)) {
    uint8_t in_block = 0;
    for (size_t i = 0; i < kBlock; ++i) in_block += flags[i] != 0 ? 1 : 0;
    count += in_block;
  }
  return count + std::ssize(flags) - std::ranges::count(flags, 0);
}

// It skips blocks that are all zero, and within the others takes no branch, which would be a guess each time.
std::span<const uint16_t> ListSet(std::span<const uint8_t> flags, Places& places) {
  size_t count = 0;
  const auto visit = [&](size_t i) {
    places[count] = static_cast<uint16_t>(i);
    count += flags[i] != 0 ? 1 : 0;
  };
  size_t i = 0;
  for (std::array<uint64_t, 2> block; i + sizeof(block) <= flags.size(); i += sizeof(block)) {
    std::memcpy(block.data(), &flags[i], sizeof(block));
    if ((block[0] | block[1]) == 0) continue;
#pragma GCC unroll 16
    for (size_t j = 0; j < sizeof(block); ++j) visit(i + j);
  }
  for (; i < flags.size(); ++i) visit(i);
  return {places.data(), count};
}

// Gives (offset + n) / divisor without a division, for an offset below the divisor and any n below kChunk.
class SmallDivisor {
 public:
  // A divisor beyond kChunk is passed once at most, so it may as well be kChunk, and the offset as far short of it.
  SmallDivisor(int64_t divisor, int64_t offset)
      : offset_(std::max<int64_t>(std::min(divisor, kChunk) - (divisor - offset), 0)),
        reciprocal_((int64_t{1} << kShift) / std::min(divisor, kChunk) + 1) {}

  int64_t Quotient(int64_t n) const { return (offset_ + n) * reciprocal_ >> kShift; }

 private:
  static constexpr int kShift = 32;

  int64_t offset_;
  int64_t reciprocal_;
};

// Fills a column of the matrix for each element, which is so many `places` after the `first`.
void WriteCoordinates(const Shape& shape, int64_t first, std::span<const uint16_t> places, int64_t* matrix,
                      int64_t matrix_stride) {
  int64_t inner = 1;
  for (size_t axis = shape.size(); axis-- > 0; inner *= shape[axis]) {
    int64_t* const row = matrix + static_cast<int64_t>(axis) * matrix_stride;
    const int64_t period = inner * shape[axis];
    const int64_t start = first % period;
    if (start % inner + kChunk <= inner || shape[axis] == 1) {
      std::fill_n(row, places.size(), start / inner);
      continue;
    }
    const SmallDivisor by_inner(inner, start % inner);
    const int64_t origin = start / inner;
    const int64_t length = shape[axis];
    const SmallDivisor by_length(length, origin);
    for (size_t i = 0; i < places.size(); ++i) {
      const int64_t steps = by_inner.Quotient(places[i]);
      row[i] = origin + steps - by_length.Quotient(steps) * length;
    }
  }
}

// The coordinates of the elements that are not zero, in row-major order, as a matrix with a row for each axis.
class NonZero final : public DynamicOperator {
 public:
  void Run(std::span<const Blob* const> inputs, std::span<Blob> outputs, Caller& caller) const override {
    const Tensor mask = ToBools(inputs[0]->tensor(), caller.threads());
    const auto flags_of = [&](int64_t chunk) {
      return std::span(static_cast<const uint8_t*>(mask.raw_data()) + chunk * kChunk,
                       std::min(kChunk, mask.size() - chunk * kChunk));
    };
    const int64_t chunks = CeilDiv(mask.size(), kChunk);
    std::vector<int64_t> starts(chunks + 1);
    ParallelForRanges(caller.threads(), chunks, kChunksCountedPerTask, [&](int64_t begin, int64_t end) {
      for (int64_t chunk = begin; chunk < end; ++chunk) starts[chunk + 1] = CountSet(flags_of(chunk));
    });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());

    Tensor result = Tensor::Uninitialized(DType::kInt64, {mask.rank(), starts.back()});
    auto* const matrix = result.mutable_data<int64_t>();
    ParallelForRanges(caller.threads(), result.size() > 0 ? chunks : 0, kChunksListedPerTask,
                      [&](int64_t begin, int64_t end) {
                        Places places;
                        for (int64_t chunk = begin; chunk < end; ++chunk) {
                          WriteCoordinates(mask.shape(), chunk * kChunk, ListSet(flags_of(chunk), places),
                                           matrix + starts[chunk], starts.back());
                        }
                      });
    outputs[0] = std::move(result);
  }
};

}  // namespace

void RegisterNonZero(Registry& registry) {
  registry.Add<NonZero>("NonZero").Types(Gives(DType::kInt64)).Sizes([](SizeContext& ctx) {
    const std::optional<int> rank = ctx.Input(0).rank;
    ctx.SetShape(0, Dims{rank > 0 ? Dim(*rank) : Dim(), Dim()});
  });
}

}  // namespace caffe2_lite

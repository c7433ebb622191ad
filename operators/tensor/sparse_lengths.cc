// Bags of embeddings.
#include <algorithm>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/strided_loop.h"
#include "operators/tensor/indexing.h"

namespace caffe2_lite {
namespace {

enum Input : uint8_t { kData, kIndices, kLengths, kWeights };

// Writes where each bag begins among the indices, and where the last one ends.
template <class Length>
void FindBounds(std::span<const Length> lengths, int64_t indices, int64_t* bounds) {
  bounds[0] = 0;
  for (size_t bag = 0; bag < lengths.size(); ++bag) {
    C2L_CHECK(lengths[bag] >= 0, "length ", bag, " is ", lengths[bag], " but must not be negative");
    bounds[bag + 1] = CheckedAdd(bounds[bag], lengths[bag]);
  }
  C2L_CHECK(bounds[lengths.size()] == indices, "the lengths add up to ", bounds[lengths.size()], " but there are ",
            indices, " indices");
}

template <class T>
void AddRows(const RunContext& run, const int64_t* offsets, std::span<const int64_t> bounds, int64_t width) {
  const int64_t bags = std::ssize(bounds) - 1;
  const int64_t work = std::max<int64_t>(1, bounds.back() / std::max<int64_t>(1, bags) * width);
  const T* const weights = run.In<T>(kWeights);
  ParallelForRanges(run.threads, bags, CeilDiv(kElementsPerTask, work), [&](int64_t begin, int64_t end) {
    for (int64_t bag = begin; bag < end; ++bag) {
      T* const sum = run.Out<T>(0) + bag * width;
      std::fill_n(sum, width, T());
      for (int64_t i = bounds[bag]; i < bounds[bag + 1]; ++i) {
        const T* const row = run.In<T>(kData) + offsets[i];
        const T weight = weights != nullptr ? weights[i] : 1;
        for (int64_t j = 0; j < width; ++j) sum[j] += weight * row[j];
      }
    }
  });
}

// Row r of the result is the sum of the next lengths[r] rows that the indices pick, each times its weight.
class SparseLengthsSum final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& data = ctx.Input(kData, FloatTypes::kSet);
    const Selection rows = SelectAlongAxis(ctx, NormalizeAxis(0, data.rank()));
    for (const int list : {kIndices, kLengths}) {
      C2L_CHECK(ctx.Input(list, IndexTypes::kSet).rank() == 1, ctx.InputName(list), " must be a list");
    }
    C2L_CHECK(!ctx.HasInput(kWeights) || ctx.InputLike(kWeights, kData).shape == Shape{rows.count},
              "there must be one weight for each of the ", rows.count, " indices");
    const int64_t bags = ctx.Input(kLengths).size();
    Shape shape = data.shape;
    shape[0] = bags;
    ctx.SetOutput(0, data.dtype, shape);
    const size_t scratch = ctx.ReserveScratch<int64_t>(rows.count + bags + 1);
    const DType length_type = ctx.Input(kLengths).dtype;
    return FloatTypes::Dispatch(data.dtype, [&]<class T>() -> Kernel {
      return [=](const RunContext& run) {
        auto* const offsets = run.Scratch<int64_t>(scratch);
        int64_t* const bounds = offsets + rows.count;
        rows.LocateAll(run.In(kIndices), offsets, run.threads);
        IndexTypes::Dispatch(length_type, [&]<class Length>() {
          FindBounds(std::span(run.In<Length>(kLengths), bags), rows.count, bounds);
        });
        AddRows<T>(run, offsets, {bounds, bounds + bags + 1}, rows.slice_length);
      };
    });
  }

  static void Sizes(SizeContext& ctx) { ctx.SetShape(0, ctx.ShapeWith(kData, 0, ctx.Input(kLengths).count())); }
};

}  // namespace

void RegisterSparseLengths(Registry& registry) {
  registry.Add<SparseLengthsSum>("SparseLengthsSum")
      .Inputs({"data", "indices", "lengths", "weights?"})
      .Types(LikeInput(0))
      .Sizes(SparseLengthsSum::Sizes);
}

}  // namespace caffe2_lite

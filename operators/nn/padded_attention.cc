#include "operators/nn/padded_attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/small_buffer.h"
#include "caffe2_lite/operator/row_kernel.h"
#include "caffe2_lite/threads/thread_pool.h"

namespace caffe2_lite {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
// A mask this low, as is the -10000 of older models, is likely to hide keys that are bounded.
constexpr float kLikelyHidingMask = -9000;
// A score this far below another has no weight, since the exponential of the difference rounds to zero.
constexpr double kWeightlessGap = 105;
// It covers the rounding of scores, of their bound, and of their sums with a mask.
constexpr double kSlack = 1.0 / 64;

// The highest masks of one query: among the keys that were computed, and among the others.
struct MaskSummary {
  // `row` is the mask. A NaN counts as the worst case.
  MaskSummary(const float* row, KeyRange allowed, const RowSet& keys) {
    for (int64_t key = allowed.begin; key < allowed.end; ++key) {
      if (!keys.Has(key)) {
        lacks_keys = true;
        missing = std::isnan(row[key]) ? kInfinity : std::max(missing, row[key]);
      } else if (row[key] > best) {
        best = row[key];
        best_key = key;
      }
    }
  }

  // As in simd::Attend, a mask near the lowest float hides a key whatever its score.
  bool Hides() const { return !lacks_keys || (missing <= simd::kSkippingMask && best > simd::kSkippingMask); }

  bool lacks_keys = false;
  float missing = -kInfinity;
  float best = -kInfinity;
  int64_t best_key = -1;
};

class PaddedAttention final : public AttentionKernel {
 public:
  using Operands = TiledAttention::Operands;

  PaddedAttention(PrepareContext& ctx, const TiledAttention::Layouts& layouts, const simd::Weighting& weighting,
                  std::function<Operands(const RunContext&)> operands)
      : attend_(ctx, layouts, weighting),
        operands_(std::move(operands)),
        scale_(weighting.scale),
        sizes_{ctx.Input(kQuery).size(), ctx.Input(kKey).size(), ctx.Input(kValue).size()},
        mask_type_(ctx.HasInput(kMask) ? ctx.Input(kMask).dtype : DType::kUndefined),
        tokens_(attend_.y().form().rows),
        hulls_(ctx.ReserveScratch<TiledAttention::Hulls>(attend_.heads())) {}

  void Run(const RunContext& run) const override { attend_(run, operands_(run)); }

  bool WorksBy(int64_t rows) const override {
    return tokens_ > 1 && rows % tokens_ == 0 && attend_.heads() % (rows / tokens_) == 0 &&
           HasRowForEachToken(attend_.y(), attend_.heads() * tokens_ * attend_.y().form().cols, rows);
  }

  bool ReadsByRow(int input, int64_t rows) const override {
    if (input == kQuery) return HasRowForEachToken(attend_.q(), sizes_[kQuery], rows);
    return (mask_type_ == DType::kFloat32 || mask_type_ == DType::kBool) && attend_.mask().form().col_stride == 1 &&
           HasRowForEachToken(attend_.k(), sizes_[kKey], rows) && HasRowForEachToken(attend_.v(), sizes_[kValue], rows);
  }

  int64_t sample_rows() const override { return tokens_; }

  void AddKeys(const void* mask, bool bounded, std::span<RowNeed> needs, std::span<uint8_t> scratch) const override {
    if (mask_type_ == DType::kBool)
      return AddSeenKeys(static_cast<const bool*>(mask), needs, scratch, [](bool kept) { return kept; });
    const float hiding = bounded ? kLikelyHidingMask : simd::kSkippingMask;
    AddSeenKeys(static_cast<const float*>(mask), needs, scratch, [=](float value) { return !(value <= hiding); });
  }

  void RunRows(const RunContext& run, const RowSet& queries, const RowSet* keys,
               const ElementBound& bound) const override {
    Operands in = operands_(run);
    const int64_t samples = queries.rows() / tokens_;
    const int64_t heads = attend_.heads() / samples;
    auto* const hulls = run.Scratch<TiledAttention::Hulls>(hulls_);
    const auto hull = [&](const RowSet& set, int64_t sample) {
      const auto [begin, end] = set.OfSample(sample, tokens_).Hull();
      return KeyRange{begin, end};
    };
    for (int64_t sample = 0; sample < samples; ++sample) {
      const KeyRange seen = keys != nullptr ? hull(*keys, sample) : KeyRange{0, attend_.k().form().rows};
      std::fill_n(hulls + sample * heads, heads, TiledAttention::Hulls{hull(queries, sample), seen});
    }
    if (keys != nullptr) {
      ParallelFor(attend_.workers(), samples, [&](int64_t sample, int) {
        CheckSample(in, sample * heads, heads, queries.OfSample(sample, tokens_), keys->OfSample(sample, tokens_),
                    bound);
      });
    }
    in.hulls = hulls;
    attend_(run, in);
  }

 private:
  // Whether the elements for each token of each sample lie in that row of a tensor of this size.
  bool HasRowForEachToken(const HeadMatrices& matrices, int64_t size, int64_t rows) const {
    const simd::MatrixView& form = matrices.form();
    const int64_t width = size / rows;
    if (size % rows != 0 || form.rows != tokens_ || form.row_stride != width || form.col_stride != 1) return false;
    const int64_t heads = attend_.heads() / (rows / tokens_);
    for (int64_t head = 0; head < attend_.heads(); ++head) {
      const int64_t column = matrices.Offset(head) - head / heads * tokens_ * width;
      if (column < 0 || column + form.cols > width) return false;
    }
    return true;
  }

  // Each round takes the queries that the one before it has added.
  template <class T, class Sees>
  void AddSeenKeys(const T* mask, std::span<RowNeed> needs, std::span<uint8_t> scratch, const Sees& sees) const {
    enum State : uint8_t { kWaiting, kInRound, kDone };
    const int64_t heads = attend_.heads() / (std::ssize(needs) / tokens_);
    const int64_t stride = attend_.mask().form().row_stride;
    const std::span<uint8_t> states = scratch.first(tokens_);
    for (int64_t sample = 0; sample * tokens_ < std::ssize(needs); ++sample) {
      const std::span<RowNeed> own = needs.subspan(sample * tokens_, tokens_);
      std::ranges::fill(states, kWaiting);
      const auto start_round = [&] {
        for (int64_t token = 0; token < tokens_; ++token)
          states[token] = states[token] != kWaiting ? kDone : own[token] != RowNeed::kNone ? kInRound : kWaiting;
        return std::ranges::count(states, kInRound) > 0 && std::ranges::count(states, kWaiting) > 0;
      };
      while (start_round()) {
        const T* previous = nullptr;
        for (int64_t head = sample * heads; head < (sample + 1) * heads; ++head) {
          const T* const matrix = mask + attend_.mask().Offset(head);
          if (matrix == std::exchange(previous, matrix)) continue;
          CheckInterrupt();
          for (int64_t query = 0; query < tokens_; ++query) {
            if (states[query] != kInRound) continue;
            AddSeenInRow(matrix + query * stride, own, sees);
            if (stride == 0) break;
          }
        }
      }
    }
  }

  // If the mask hides every key, they all share the weight.
  template <class T, class Sees>
  static void AddSeenInRow(const T* row, std::span<RowNeed> needs, const Sees& sees) {
    const bool hides_all = std::none_of(row, row + needs.size(), sees);
    for (size_t key = 0; key < needs.size(); ++key) {
      if (needs[key] == RowNeed::kNone && (hides_all || sees(row[key]))) needs[key] = RowNeed::kKey;
    }
  }

  // Throws unless, for each query of one sample, the keys that were not computed have no weight.
  void CheckSample(const Operands& in, int64_t first_head, int64_t count, const RowSet& queries, const RowSet& keys,
                   const ElementBound& bound) const {
    struct Head {
      const float* q;
      const float* k;
      const float* mask;
      int64_t entry;
    };
    SmallBuffer<Head> heads(count);
    for (int64_t i = 0, head = first_head; i < count; ++i, ++head) {
      heads[i] = {in.q + attend_.q().Offset(head), in.k + attend_.k().Offset(head),
                  in.mask + attend_.mask().Offset(head), attend_.table().Offset(head)};
    }
    const auto [begin, end] = keys.Hull();
    const bool has_gaps = begin < end && keys.RunEnd(begin) < end;
    std::optional<MaskSummary> summary;  // Of the last entry, if it needed one.
    int64_t last_entry = -1;
    for (int64_t query = 0; query < tokens_; ++query) {
      if (!queries.Has(query)) continue;
      for (const Head& head : heads.span()) {
        if (const int64_t entry = head.entry + query * attend_.table().form().row_stride; entry != last_entry) {
          last_entry = entry;
          const float* const row = head.mask + query * attend_.mask().form().row_stride;
          const simd::VisibleKeys visible = simd::FindVisibleKeys(row, attend_.AllowedKeys(in, entry));
          summary.reset();
          if (has_gaps || visible.begin < begin || visible.end > end) summary.emplace(row, visible.allowed, keys);
        }
        if (!summary || summary->Hides()) continue;
        if (!bound || summary->best_key < 0 ||
            !Outweighs(head.q + query * attend_.q().form().row_stride,
                       head.k + summary->best_key * attend_.k().form().row_stride, *summary, bound())) {
          throw RowsMissing();
        }
      }
    }
  }

  // Whether the key `k` leaves no weight to any whose elements are within `bound`, and whose mask is the missing ones'.
  bool Outweighs(const float* q, const float* k, const MaskSummary& masks, float bound) const {
    float reach = 0;
    for (int64_t i = 0; i < attend_.q().form().cols; ++i)
      reach += std::abs(q[i * attend_.q().form().col_stride]) * (bound + std::abs(k[i]));
    const double rounding = kSlack * (std::abs(masks.best) + std::abs(std::max(masks.missing, simd::kSkippingMask)));
    return double{masks.best} - masks.missing > std::abs(scale_) * reach * (1 + kSlack) + rounding + kWeightlessGap;
  }

  TiledAttention attend_;
  std::function<Operands(const RunContext&)> operands_;
  float scale_;
  std::array<int64_t, 3> sizes_;  // Of the tensors in which Q, K and V lie.
  DType mask_type_;
  int64_t tokens_;  // The queries of a sample.
  size_t hulls_;
};

}  // namespace

Kernel PreparePaddedAttention(PrepareContext& ctx, const TiledAttention::Layouts& layouts,
                              const simd::Weighting& weighting,
                              std::function<TiledAttention::Operands(const RunContext&)> operands) {
  return AsKernel(std::make_shared<PaddedAttention>(ctx, layouts, weighting, std::move(operands)));
}

}  // namespace caffe2_lite

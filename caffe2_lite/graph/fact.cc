#include "caffe2_lite/graph/fact.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "caffe2_lite/base/shape.h"

namespace caffe2_lite {

Dim Dim::Of(Symbol symbol) {
  Dim dim = 1;
  dim.symbols_[0] = symbol;
  return dim;
}

std::optional<Dim::Symbol> Dim::symbol() const {
  return is_symbolic() && Is(Of(symbols_[0])) ? std::optional(symbols_[0]) : std::nullopt;
}

bool Dim::Is(const Dim& other) const {
  return is_known_ && other.is_known_ && factor_ == other.factor_ && limit_ == other.limit_ &&
         symbols_ == other.symbols_;
}

int64_t Dim::Evaluate(std::span<const int64_t> sizes) const {
  int64_t value = factor_;
  for (const Symbol symbol : symbols_) value = symbol != 0 ? CheckedMul(value, sizes[symbol]) : value;
  return limit_ != 0 ? std::min(value, limit_) : value;
}

Dim Dim::AtMost(int64_t limit) const {
  if (!is_symbolic()) return is_known_ ? Dim(std::min(factor_, limit)) : Dim();
  if (limit < 2) return {};  // A size that may have been cut to 1 would broadcast.
  Dim limited = *this;
  limited.limit_ = limit_ != 0 ? std::min(limit_, limit) : limit;
  return limited;
}

Dim Dim::Times(int64_t factor, bool overflowed) const {
  if (overflowed || (factor < 0 && is_symbolic())) return {};
  Dim dim = factor;
  if (factor != 0) dim.symbols_ = symbols_;
  return dim;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.Is(0) || b.Is(0)) return a.Is(0) ? b : a;
  if (!a.is_product() || !b.is_product() || a.symbols_ != b.symbols_) return {};
  int64_t sum = 0;
  const bool overflowed = __builtin_add_overflow(a.factor_, b.factor_, &sum);
  return a.Times(sum, overflowed);
}

Dim operator-(const Dim& a, const Dim& b) {
  if (b.Is(0)) return a;
  if (!a.is_product() || !b.is_product() || a.symbols_ != b.symbols_) return {};
  int64_t difference = 0;
  const bool overflowed = __builtin_sub_overflow(a.factor_, b.factor_, &difference);
  return a.Times(difference, overflowed);
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.Is(1) || b.Is(1)) return a.Is(1) ? b : a;
  if (!a.is_product() || !b.is_product()) return {};
  std::array<Dim::Symbol, 2 * std::tuple_size_v<decltype(a.symbols_)>> all = {};
  std::ranges::merge(a.symbols_, b.symbols_, all.begin(), std::greater());
  if (all[a.symbols_.size()] != 0) return {};
  Dim symbols;
  std::copy_n(all.begin(), symbols.symbols_.size(), symbols.symbols_.begin());
  int64_t product = 0;
  const bool overflowed = __builtin_mul_overflow(a.factor_, b.factor_, &product);
  return symbols.Times(product, overflowed);
}

Dim operator/(const Dim& a, const Dim& b) {
  if (b.Is(1)) return a;
  if (!a.is_product() || !b.is_product() || b.factor_ <= 0) return {};
  Dim left = a;
  for (const Dim::Symbol symbol : b.symbols_) {
    if (symbol == 0) break;
    const auto found = std::ranges::find(left.symbols_, symbol);
    if (found == left.symbols_.end()) return {};
    *std::shift_left(found, left.symbols_.end(), 1) = 0;
  }
  return left.Times(a.factor_ / b.factor_, left.is_symbolic() && a.factor_ % b.factor_ != 0);
}

Dim BroadcastDim(const Dim& a, const Dim& b) {
  if (a.Is(1) || b.Is(1)) return a.Is(1) ? b : a;
  if (a.size() || b.size()) return a.size() ? a : b;
  if (a.limit_ != 0 && a.Is(b.AtMost(a.limit_))) return b;
  return a.Is(b) || (b.limit_ != 0 && b.Is(a.AtMost(b.limit_))) ? a : Dim();
}

Dims DimsOf(const Shape& shape) { return {shape.begin(), shape.end()}; }

std::optional<Shape> SizesIn(std::span<const Dim> dims) {
  Shape shape;
  for (const Dim& dim : dims) {
    if (!dim.size()) return {};
    shape.push_back(*dim.size());
  }
  return shape;
}

Dim ProductOf(std::span<const Dim> dims) {
  return std::accumulate(dims.begin(), dims.end(), Dim(1), std::multiplies());
}

Dims BroadcastDims(Dims a, Dims b) {
  if (a.size() < b.size()) std::swap(a, b);
  std::transform(b.rbegin(), b.rend(), a.rbegin(), a.rbegin(), BroadcastDim);
  return a;
}

Dim Either(const Dim& a, const Dim& b) { return b.size() || !a.is_known() ? b : a; }

Fact Fact::Of(DType dtype, const Shape& shape) { return {dtype, static_cast<int>(shape.size()), DimsOf(shape)}; }

Fact Fact::Common(const Fact& a, const Fact& b) {
  Fact common;
  if (a.dtype == b.dtype) common.dtype = a.dtype;
  if (a.held_dtype == b.held_dtype) common.held_dtype = a.held_dtype;
  if (!a.rank || a.rank != b.rank) return common;
  Dims shape(*a.rank);
  for (int axis = 0; axis < *a.rank; ++axis) shape[axis] = a.dim(axis).Is(b.dim(axis)) ? a.dim(axis) : Dim();
  common.SetShape(std::move(shape));
  return common;
}

std::optional<Dims> Fact::shape() const {
  if (!rank) return {};
  return std::ssize(dims) == *rank ? dims : Dims(*rank);
}

void Fact::SetShape(Dims shape) {
  if (std::ssize(shape) > kMaxInferredLength) return;
  // Only an operator that is going to fail gives a negative size.
  std::ranges::replace_if(shape, [](const Dim& dim) { return dim.size().value_or(0) < 0; }, Dim());
  rank = static_cast<int>(shape.size());
  dims = std::move(shape);
}

Dim Fact::dim(int64_t axis) const {
  if (!rank) return {};
  const int normalized = NormalizeAxis(axis, *rank);
  return std::ssize(dims) == *rank ? dims[normalized] : Dim();
}

Dim Fact::count() const { return rank == std::ssize(dims) ? ProductOf(dims) : Dim(); }

}  // namespace caffe2_lite

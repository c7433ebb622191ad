#include "operators/nn/tiled_attention.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <utility>

#include "caffe2_lite/base/small_buffer.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/grain.h"
#include "operators/common/strided_loop.h"
#include "operators/cpu/simd/cache_lines.h"
#include "operators/cpu/simd/decode_attention.h"

namespace caffe2_lite {
namespace {

// The multiply-adds that pay for another thread. It is low, since threads that shared the projections by columns each
// have half of the heads in their own cache: with 1 << 17, minilm_16's attention took up to 195 us on two threads, and
// with this 46 us.
constexpr double kMinParallelWork = 1 << 15;
// With this many heads for each thread, a thread takes whole heads, and is the only one to read their keys and values.
constexpr int64_t kMinHeadsPerWorker = 4;
// More heads than this gain nothing from being decoded together, and leave the threads fewer tasks.
constexpr int64_t kMaxGroup = 16;
// A thread that has this many queries of a head first copies its keys and values together. Where they lie, their rows
// are often so far apart that they crowd into a few sets of the caches.
constexpr int64_t kMinQueriesToCopy = 96;

// One query beyond a whole number of vectors, as in a window of 7x7 or with a class token, is faster on its own.
int64_t QueriesInBlocks(int64_t queries) {
  return queries > 1 && queries % simd::kQueryGranule == 1 ? queries - 1 : queries;
}

int64_t BlocksFor(int64_t queries) { return CeilDiv(QueriesInBlocks(queries), simd::kMaxBlockQueries); }

simd::VisibleKeys Within(const simd::VisibleKeys& visible, KeyRange keys) {
  const auto clamp = [&](int64_t key) { return std::clamp(key, keys.begin, keys.end); };
  return {clamp(visible.begin),
          clamp(visible.unmasked_end),
          clamp(visible.end),
          {clamp(visible.allowed.begin), clamp(visible.allowed.end)}};
}

Shape WithLast(Shape shape, int64_t size) {
  if (shape.empty()) return {size};
  shape.back() = size;
  return shape;
}

StridedLayout Stretched(const Shape& dense, const Shape& target) {
  return StridedLayout::WithStrides(target, BroadcastStrides(dense, target));
}

// The first element of each row of a dense tensor, stretched to `target`.
StridedLayout RowStarts(const Shape& dense, const Shape& target) {
  return StridedLayout::WithStrides(target,
                                    BroadcastStrides(dense, WithLast(target, dense.empty() ? 1 : dense.back())));
}

}  // namespace

HeadMatrices::HeadMatrices(const StridedLayout& layout) : layout_(layout) {
  const std::optional<Shape> strides = layout.LastStrides(2);
  C2L_CHECK(strides, "the rows or the columns of an operand are not evenly spaced");
  form_ = {nullptr, layout.shape().end()[-2], layout.shape().back(), (*strides)[0], (*strides)[1]};
}

int64_t HeadMatrices::Offset(int64_t head, int64_t row) const {
  return layout_.OffsetOf(head * form_.rows * form_.cols) + row * form_.row_stride;
}

simd::MatrixView HeadMatrices::Rows(const float* data, int64_t head, int64_t first, int64_t count) const {
  return {data != nullptr ? data + Offset(head, first) : nullptr, count, form_.cols, form_.row_stride,
          form_.col_stride};
}

TiledAttention::TiledAttention(PrepareContext& ctx, const Layouts& layouts, const simd::Weighting& weighting)
    : weighting_(weighting),
      q_(layouts.q),
      k_(layouts.k),
      v_(layouts.v),
      y_(layouts.y),
      mask_(Stretched(layouts.mask, WithLast(layouts.q.shape(), k_.form().rows))),
      table_shape_(BroadcastShapes(WithLast(layouts.mask, 1), layouts.limits)),
      table_(Stretched(table_shape_, WithLast(layouts.q.shape(), 1))),
      table_masks_(RowStarts(layouts.mask, table_shape_)),
      table_limits_(Stretched(layouts.limits, table_shape_)),
      heads_(NumElements(layouts.y.shape()) / (y_.form().rows * y_.form().cols)),
      sinks_(layouts.q.shape().size() > 2 ? layouts.q.shape().end()[-3] : 1),
      blocks_(BlocksFor(y_.form().rows)),
      worker_floats_(simd::AttentionScratch(k_.form().rows, k_.form().cols, v_.form().cols)) {
  const double work = static_cast<double>(NumElements(layouts.y.shape())) * static_cast<double>(k_.form().rows);
  workers_ = work >= kMinParallelWork ? ctx.threads() : 1;
  const auto is_by_rows = [](const HeadMatrices& m) { return m.form().col_stride == 1 && m.form().rows > 0; };
  task_blocks_ = workers_ == 1 || heads_ >= kMinHeadsPerWorker * workers_ ? blocks_ : 1;
  if (ctx.precision() == Precision::kFast && is_by_rows(k_) && is_by_rows(v_) &&
      simd::Int16AttentionPays(y_.form().rows, k_.form().rows, k_.form().cols, v_.form().cols)) {
    rounded_ = worker_floats_;
    worker_floats_ =
        CheckedAdd(worker_floats_, simd::RoundedKeys::Floats(k_.form().rows, k_.form().cols, v_.form().cols));
  } else if (is_by_rows(k_) && is_by_rows(v_) &&
             y_.form().rows >= kMinQueriesToCopy * (task_blocks_ > 1 ? 1 : workers_)) {
    copies_ = worker_floats_;
    worker_floats_ = CheckedAdd(worker_floats_, CheckedMul(k_.form().rows, simd::StaggeredStride(k_.form().cols) +
                                                                               simd::StaggeredStride(v_.form().cols)));
  }
  if (y_.form().rows == 1 && is_by_rows(q_) && is_by_rows(k_) && is_by_rows(v_)) {
    static_assert(kMaxGroup <= simd::kMaxBlockQueries, "Attend's scratch memory must hold a group's scores");
    query_step_ = q_.Offset(std::min<int64_t>(1, heads_ - 1)) - q_.Offset(0);
    group_ = CountHeadsThatShareKeys();
    partials_scratch_ = ctx.ReserveScratch<float>(
        NumElements(Shape{heads_, CeilDiv(k_.form().rows, simd::kPartKeys), simd::PartialFloats(v_.form().cols)}));
  }
  worker_scratch_ = ctx.ReserveScratch<float>(CheckedMul(workers_, worker_floats_));
  table_scratch_ = ctx.ReserveScratch<simd::VisibleKeys>(NumElements(table_shape_));
}

void TiledAttention::operator()(const RunContext& run, const Operands& operands) const {
  auto* const visible = run.Scratch<simd::VisibleKeys>(table_scratch_);
  FindVisibleKeys(operands, visible, workers_);
  if (group_ > 0 && (operands.mask == nullptr || mask_.form().col_stride == 1)) return Decode(run, operands, visible);
  SmallBuffer<Worker> workers(workers_);
  for (int i = 0; i < workers_; ++i) workers[i] = {run.Scratch<float>(worker_scratch_) + i * worker_floats_, -1};
  ParallelFor(workers_, heads_ * blocks_ / task_blocks_, [&](int64_t task, int worker) {
    const int64_t block = task * task_blocks_;
    Attend(operands, visible, block / blocks_, block % blocks_, task_blocks_, workers[worker]);
  });
}

void TiledAttention::FindVisibleKeys(const Operands& in, simd::VisibleKeys* visible, int threads) const {
  const int64_t keys = k_.form().rows;
  const int64_t grain = GrainFor(kElementsPerTask, keys);
  ParallelForRanges(threads, NumElements(table_shape_), grain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const KeyRange allowed = AllowedKeys(in, i);
      if (in.mask != nullptr && mask_.form().col_stride == 1) {
        visible[i] = simd::FindVisibleKeys(in.mask + table_masks_.OffsetOf(i), allowed);
      } else {
        visible[i] = {allowed.begin, in.mask != nullptr ? allowed.begin : allowed.end, allowed.end, allowed};
      }
    }
  });
}

KeyRange TiledAttention::AllowedKeys(const Operands& in, int64_t entry) const {
  return in.limits != nullptr ? in.limits[table_limits_.OffsetOf(entry)] : KeyRange{0, k_.form().rows};
}

// The blocks are of nearly equal size. They do not depend on the number of threads, and so neither does any bit.
void TiledAttention::Attend(const Operands& in, const simd::VisibleKeys* visible, int64_t head, int64_t block,
                            int64_t count, Worker& worker) const {
  const auto [queries, keys] = in.hulls != nullptr ? in.hulls[head] : Hulls{{0, y_.form().rows}, {0, k_.form().rows}};
  const int64_t blocks = BlocksFor(queries.size());
  if (block >= blocks) return;
  simd::QueryBlock whole = {.q = q_.Of(in.q, head),
                            .k = k_.Of(in.k, head),
                            .v = v_.Of(in.v, head),
                            .mask = mask_.Of(in.mask, head),
                            .visible = visible + table_.Offset(head),
                            .visible_stride = table_.form().row_stride,
                            .y = in.y + y_.Offset(head),
                            .y_stride = y_.form().row_stride};
  if (copies_ && queries.size() >= kMinQueriesToCopy) ReadFromCopy(whole, head, keys, worker);
  const bool rounds = rounded_ && simd::Int16AttentionPays(queries.size(), keys.size(), whole.k.cols, whole.v.cols);
  if (rounds && std::exchange(worker.copied_head, head) != head) worker.rounded = {worker.scratch + *rounded_, keys};
  const auto attend = [&, keys = keys, weighting = WeightingOf(in, head)](int64_t begin, int64_t end) {
    simd::QueryBlock part = whole.Queries(begin, end - begin);
    std::array<simd::VisibleKeys, simd::kMaxBlockQueries> narrowed;
    if (keys.size() < whole.k.rows) {
      for (int64_t i = 0; i < part.q.rows; ++i) narrowed[i] = Within(part.visible[i * part.visible_stride], keys);
      part.visible = narrowed.data();
      part.visible_stride = 1;
    }
    if (rounds) return simd::AttendInInt16(part, weighting, worker.rounded, worker.scratch);
    simd::Attend(part, weighting, worker.scratch);
  };
  const auto start = [blocks, first = queries.begin, total = QueriesInBlocks(queries.size())](int64_t index) {
    return first + std::min(total, CeilDiv(total, simd::kQueryGranule) * index / blocks * simd::kQueryGranule);
  };
  const int64_t end = std::min(block + count, blocks);
  for (; block < end; ++block) attend(start(block), start(block + 1));
  if (end == blocks && start(end) < queries.end) attend(start(end), queries.end);
}

void TiledAttention::ReadFromCopy(simd::QueryBlock& head, int64_t index, KeyRange keys, Worker& worker) const {
  const bool is_copied = std::exchange(worker.copied_head, index) == index;
  float* copy = worker.scratch + *copies_;
  for (simd::MatrixView* matrix : {&head.k, &head.v}) {
    const int64_t stride = simd::StaggeredStride(matrix->cols);
    for (int64_t key = keys.begin; !is_copied && key < keys.end; ++key)
      std::copy_n(matrix->data + key * matrix->row_stride, matrix->cols, copy + key * stride);
    *matrix = {copy, matrix->rows, matrix->cols, stride, 1};
    copy += matrix->rows * stride;
  }
}

simd::Weighting TiledAttention::WeightingOf(const Operands& in, int64_t head) const {
  simd::Weighting weighting = weighting_;
  if (in.sinks != nullptr) weighting.sink = in.sinks[head % sinks_];
  return weighting;
}

// Their values, mask and limits must be the same too, and their queries evenly spaced.
int64_t TiledAttention::CountHeadsThatShareKeys() const {
  int64_t count = heads_;
  for (int64_t head = 1; head < heads_ && count > 1; ++head) {
    const auto moves = [&](const HeadMatrices& m) { return m.Offset(head) != m.Offset(head - 1); };
    if (head % count != 0 && (q_.Offset(head) - q_.Offset(head - 1) != query_step_ || moves(k_) || moves(v_) ||
                              moves(mask_) || moves(table_)))
      count = std::gcd(count, head);
  }
  int64_t group = std::min(count, kMaxGroup);
  while (count % group != 0) --group;
  return group;
}

// The parts do not depend on the number of threads either.
void TiledAttention::Decode(const RunContext& run, const Operands& in, const simd::VisibleKeys* visible) const {
  const auto parts_of = [](const simd::VisibleKeys& keys) { return CeilDiv(keys.end - keys.begin, simd::kPartKeys); };
  int64_t parts = 0;
  for (const simd::VisibleKeys& keys : std::span(visible, NumElements(table_shape_)))
    parts = std::max(parts, parts_of(keys));
  const int64_t floats = simd::PartialFloats(v_.form().cols);
  float* const partials = run.Scratch<float>(partials_scratch_);  // [groups, parts, heads of a group]
  const auto scratch_of = [&](int worker) { return run.Scratch<float>(worker_scratch_) + worker * worker_floats_; };

  const int64_t tasks = heads_ / group_ * parts;
  const auto head_of = [&](int64_t task) { return task / parts * group_; };
  const auto keys_of = [&](int64_t task) {
    const simd::VisibleKeys& keys = visible[table_.Offset(head_of(task))];
    const int64_t first = std::min(keys.begin + task % parts * simd::kPartKeys, keys.end);
    return KeyRange{first, std::min(first + simd::kPartKeys, keys.end)};
  };

  ParallelFor(workers_, tasks, [&](int64_t task, int worker) {
    const int64_t head = head_of(task);
    const KeyRange keys = keys_of(task);
    if (keys.size() == 0) return;
    const int64_t next = std::min(task + 1, tasks - 1);
    const KeyRange next_keys = keys_of(next);
    const bool is_masked = keys.end > visible[table_.Offset(head)].unmasked_end;
    simd::AttendPart({.q = {in.q + q_.Offset(head), group_, q_.form().cols, query_step_},
                      .k = k_.Rows(in.k, head, keys.begin, keys.size()),
                      .v = v_.Rows(in.v, head, keys.begin, keys.size()),
                      .mask = is_masked ? in.mask + mask_.Offset(head) + keys.begin : nullptr,
                      .next_k = k_.Rows(in.k, head_of(next), next_keys.begin, next_keys.size())},
                     weighting_, scratch_of(worker), partials + task * group_ * floats);
  });
  ParallelFor(heads_ * parts * floats >= kElementsPerTask ? workers_ : 1, heads_, [&](int64_t head, int worker) {
    const float* const own = partials + (head / group_ * parts * group_ + head % group_) * floats;
    if (!simd::MergeParts(own, parts_of(visible[table_.Offset(head)]), group_ * floats, v_.form().cols,
                          WeightingOf(in, head).sink, in.y + y_.Offset(head))) {
      Worker alone = {scratch_of(worker), -1};
      Attend(in, visible, head, 0, 1, alone);
    }
  });
}

}  // namespace caffe2_lite

#include <algorithm>
#include <array>

#include "caffe2_lite/base/thread_pool.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/simd/gemm.h"
#include "operators/simd/normalize.h"

namespace caffe2_lite {
namespace {

// The queries whose scores exist at one time.
constexpr int64_t kBlockRows = 24;
constexpr double kMinParallelWork = 1 << 17;

// A batch of matrices that lies in a dense tensor, with its axes permuted and then stretched.
struct Matrices {
  // An empty `perm` leaves the axes alone.
  static Matrices Of(const Shape& dense, const Shape& perm) {
    if (perm.empty()) return {dense, StridesOf(dense)};
    return {Permute(dense, perm), Permute(StridesOf(dense), perm)};
  }

  ShapeView batch() const { return ShapeView(shape).first(shape.size() - 2); }
  int64_t rows() const { return shape.end()[-2]; }
  int64_t cols() const { return shape.back(); }

  void StretchTo(Shape target, int64_t new_rows, int64_t new_cols) {
    target.insert(target.end(), {new_rows, new_cols});
    for (size_t i = 0; i < shape.size(); ++i) strides[i] = shape[i] == 1 ? 0 : strides[i];
    strides.insert(strides.begin(), target.size() - shape.size(), 0);
    shape = std::move(target);
  }

  int64_t Offset(int64_t index) const { return StridedOffset(index, batch(), strides); }
  simd::MatrixView View(const float* data, int64_t index) const {
    return {data + Offset(index), rows(), cols(), strides.end()[-2], strides.back()};
  }

  Shape shape;
  Shape strides;
};

// Y = Softmax(scale * Q * K + mask) * V along the last axis, with BatchMatMul's broadcasting, where each of Q, K and V
// is first transposed by its `perm` argument and Y afterwards. Those of Q and Y keep the last axis in place.
class Attention final : public Operator {
 public:
  explicit Attention(const Args& args)
      : scale_(args.Float("scale", 1)),
        perms_{args.Ints("q_perm"), args.Ints("k_perm"), args.Ints("v_perm")},
        y_perm_(args.Ints("y_perm")) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    Problem p = Resolve(ctx);
    const int64_t heads = NumElements(p.q.batch());
    const int64_t keys = p.k.cols();
    const double work = static_cast<double>(ctx.Output(0).size()) * static_cast<double>(keys);
    const int workers = work >= kMinParallelWork ? ctx.threads() : 1;
    // Threads take whole heads if there are enough, since each task packs its head's keys and values.
    p.tasks_per_head = heads >= workers ? 1 : workers;
    const int64_t floats =
        CheckedAdd(CheckedAdd(simd::PackedSize(p.k.rows(), keys), simd::PackedSize(keys, p.v.cols())),
                   simd::PackedSize(kBlockRows + 1, keys));
    const size_t scratch = ctx.ReserveScratch<float>(CheckedMul(workers, floats));
    return [=, this](const RunContext& run) {
      ParallelFor(workers, heads * p.tasks_per_head, [&](int64_t task, int worker) {
        Attend(run, p, task, run.Scratch<float>(scratch) + worker * floats);
      });
    };
  }

 private:
  static constexpr int kMask = 3;

  // The operands, stretched to one batch.
  struct Problem {
    Matrices q, k, v, mask, y;
    int64_t tasks_per_head = 1;
  };

  Problem Resolve(PrepareContext& ctx) const {
    const auto operand = [&](int i) {
      C2L_CHECK(ctx.Input(i, {DType::kFloat32}).rank() >= 2, ctx.InputName(i), " must have at least two axes");
      return Matrices::Of(ctx.Input(i).shape, perms_[i]);
    };
    Problem p = {operand(0),
                 operand(1),
                 operand(2),
                 Matrices::Of(ctx.HasInput(kMask) ? ctx.InputLike(kMask, 0).shape : Shape{}, {}),
                 {}};
    C2L_CHECK(p.q.cols() == p.k.rows(), "Q has ", p.q.cols(), " columns but K has ", p.k.rows(), " rows");
    Shape scores = BroadcastShapes(p.q.batch(), p.k.batch());
    scores.insert(scores.end(), {p.q.rows(), p.k.cols()});
    const Matrices masked = {BroadcastShapes(scores, p.mask.shape), {}};
    C2L_CHECK(masked.cols() == p.v.rows(), "the scores have ", masked.cols(), " columns but V has ", p.v.rows(),
              " rows");

    const Shape batch = BroadcastShapes(masked.batch(), p.v.batch());
    p.q.StretchTo(batch, masked.rows(), p.q.cols());
    p.k.StretchTo(batch, p.k.rows(), masked.cols());
    p.v.StretchTo(batch, p.v.rows(), p.v.cols());
    p.mask.StretchTo(batch, masked.rows(), masked.cols());
    Shape y = batch;
    y.insert(y.end(), {masked.rows(), p.v.cols()});
    ctx.SetOutput(0, DType::kFloat32, y_perm_.empty() ? y : Permute(y, y_perm_));
    p.y = Matrices::Of(ctx.Output(0).shape, InversePermutation(y_perm_));
    return p;
  }

  void Attend(const RunContext& run, const Problem& p, int64_t task, float* scratch) const {
    const int64_t head = task / p.tasks_per_head;
    const int64_t part = task % p.tasks_per_head;
    const int64_t keys = p.k.cols();
    const simd::PackedMatrix k = simd::Pack(p.k.View(run.In<float>(1), head), scratch);
    scratch += simd::PackedSize(k.rows, k.cols);
    const simd::PackedMatrix v = simd::Pack(p.v.View(run.In<float>(2), head), scratch);
    float* const scores = scratch + simd::PackedSize(v.rows, v.cols);
    const int64_t stride = simd::PackedSize(1, keys);

    const simd::MatrixView q = p.q.View(run.In<float>(0), head);
    float* const y = run.Out<float>(0) + p.y.Offset(head);
    const int64_t y_stride = p.y.strides.end()[-2];
    const int64_t end = q.rows * (part + 1) / p.tasks_per_head;
    for (int64_t row = q.rows * part / p.tasks_per_head; row < end; row += kBlockRows) {
      const int64_t rows = std::min(kBlockRows, end - row);
      simd::Multiply({{q.data + row * q.row_stride, rows, q.row_stride}, k, scores, stride});
      for (int64_t i = 0; i < rows; ++i) {
        const float* mask = MaskRow(run, p.mask, head, row + i, scores + kBlockRows * stride);
        simd::MaskedSoftmax(scores + i * stride, scale_, mask, scores + i * stride, keys);
      }
      simd::Multiply({{scores, rows, stride}, v, y + row * y_stride, y_stride});
    }
  }

  // Null if there is no mask. One that is stretched along the row is written out to `spare`.
  static const float* MaskRow(const RunContext& run, const Matrices& mask, int64_t head, int64_t row, float* spare) {
    if (run.In(kMask) == nullptr || mask.cols() == 0) return nullptr;
    const simd::MatrixView view = mask.View(run.In<float>(kMask), head);
    if (view.col_stride != 0) return view.data + row * view.row_stride;
    std::fill_n(spare, view.cols, view.data[row * view.row_stride]);
    return spare;
  }

  float scale_;
  std::array<Shape, 3> perms_;
  Shape y_perm_;
};

}  // namespace

void RegisterFusedAttention(Registry& registry) {
  registry.Add<Attention>("FusedAttention").Inputs({"Q", "K", "V", "mask?"}).WidensHalves().Internal();
}

}  // namespace caffe2_lite

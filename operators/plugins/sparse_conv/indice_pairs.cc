// Cells are numbered in the order of (batch, x, y, z), and sorted, so no hash table is needed. In a submanifold layer
// the cells that one tap reads are then sorted too, and finding them is a merge. In any other, each input names the
// outputs that read it.
#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "operators.h"

namespace sparse_conv {
namespace {

using plugin::Check;

enum Output : uint8_t { kIndices, kPairs, kMasks, kOrder, kCount };

// With these, no cell's number and no position overflows.
constexpr int64_t kMaxSize = 1 << 20;
constexpr double kMaxCells = 0x1p62;
constexpr int64_t kMaxTaps = 32;  // The bits of a mask.
constexpr int64_t kMaxRows = std::numeric_limits<int32_t>::max();

// A row of indices: the batch, x, y and z.
using Cell = std::array<int32_t, 4>;

struct Keyed {
  uint64_t key;
  int32_t row;
  int32_t tap = 0;
};

// A stable radix sort, of keys that are below `limit`.
void Sort(std::vector<Keyed>& items, uint64_t limit) {
  if (std::ranges::is_sorted(items, {}, &Keyed::key)) return;
  constexpr int kDigitBits = 10;
  std::vector<Keyed> other(items.size());
  for (int shift = 0; std::cmp_less(shift, std::bit_width(limit - 1)); shift += kDigitBits) {
    const auto digit = [&](const Keyed& item) { return item.key >> shift & ((1U << kDigitBits) - 1); };
    std::array<size_t, 1U << kDigitBits> next = {};
    for (const Keyed& item : items) ++next[digit(item)];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), size_t{0});
    for (const Keyed& item : items) other[next[digit(item)]++] = item;
    items.swap(other);
  }
}

uint64_t KeyOf(const Triple& grid, int64_t batch, int64_t x, int64_t y, int64_t z) {
  return ((batch * grid[0] + x) * grid[1] + y) * grid[2] + z;
}

Cell CellOf(const Triple& grid, uint64_t key) {
  Cell cell;
  for (int axis = 3; axis > 0; key /= grid[--axis]) cell[axis] = static_cast<int32_t>(key % grid[axis - 1]);
  cell[0] = static_cast<int32_t>(key);
  return cell;
}

Triple ReadTriple(plugin::Node& node, const char* name, int64_t least, bool is_required = false) {
  const std::vector<int64_t> values = node.Ints(name);
  if (values.empty() && !is_required) return {least, least, least};
  const auto fits = [&](int64_t value) { return value >= least && value <= kMaxSize; };
  Check(values.size() == 3 && std::ranges::all_of(values, fits), name, " must be three numbers from ", least, " to ",
        kMaxSize);
  return {values[0], values[1], values[2]};
}

std::vector<Keyed> SortedInputs(const Geometry& geometry, std::span<const Cell> cells) {
  const Triple& grid = geometry.input;
  std::vector<Keyed> sorted;
  sorted.reserve(cells.size());
  for (const auto& [batch, x, y, z] : cells) {
    const bool is_inside =
        batch >= 0 && batch < geometry.batch && x >= 0 && x < grid[0] && y >= 0 && y < grid[1] && z >= 0 && z < grid[2];
    Check(is_inside, "row ", sorted.size(), " of the indices is (", batch, ", ", x, ", ", y, ", ", z,
          "), which is outside ", geometry.batch, " grid(s) of ", grid[0], " by ", grid[1], " by ", grid[2]);
    sorted.push_back({KeyOf(grid, batch, x, y, z), static_cast<int32_t>(sorted.size())});
  }
  Sort(sorted, KeyOf(grid, geometry.batch, 0, 0, 0));
  const auto twin = std::ranges::adjacent_find(sorted, {}, &Keyed::key);
  if (twin != sorted.end())
    Check(false, "rows ", twin[0].row, " and ", twin[1].row, " of the indices are the same cell");
  return sorted;
}

// Along one axis, the output positions that read an input position, and through which taps.
class Readers {
 public:
  struct Reader {
    int32_t position;
    int32_t tap;
  };

  Readers(const Geometry& geometry, int axis, int32_t position) {
    const auto stride = static_cast<int32_t>(geometry.stride[axis]);
    for (int32_t tap = 0; tap < geometry.kernel[axis]; ++tap) {
      const auto start = static_cast<int32_t>(position + geometry.padding[axis] - tap * geometry.dilation[axis]);
      readers_[count_] = {start / stride, tap};
      count_ += start >= 0 && start % stride == 0 && start / stride < geometry.output[axis] ? 1 : 0;
    }
  }

  const Reader* begin() const { return readers_.data(); }
  const Reader* end() const { return readers_.data() + count_; }

 private:
  std::array<Reader, kMaxTaps> readers_;
  int count_ = 0;
};

// The outputs of one slab of the grid, which has a range of batches and of x, and all the y and z.
class Slab {
 public:
  Slab() = default;

  // Its cells have numbers from `begin` up to `end`.
  Slab(const Geometry& g, std::span<const Cell> cells, std::span<const Keyed> inputs, uint64_t begin, uint64_t end) {
    for (const Keyed& input : inputs) {
      const Cell& cell = cells[input.row];
      const Readers xs(g, 0, cell[1]);
      const Readers ys(g, 1, cell[2]);
      const Readers zs(g, 2, cell[3]);
      for (const auto& [x, r0] : xs) {
        if (const uint64_t plane = KeyOf(g.output, cell[0], x, 0, 0); plane < begin || plane >= end) continue;
        for (const auto& [y, r1] : ys) {
          for (const auto& [z, r2] : zs) {
            const auto tap = static_cast<int32_t>((r0 * g.kernel[1] + r1) * g.kernel[2] + r2);
            readings_.push_back({KeyOf(g.output, cell[0], x, y, z) - begin, input.row, tap});
          }
        }
      }
    }
    Sort(readings_, end - begin);
    for (Keyed& reading : readings_) reading.key += begin;
    for (size_t i = 0; i < readings_.size(); ++i) rows_ += BeginsARow(i) ? 1 : 0;
  }

  int64_t rows() const { return rows_; }

  // The pointers are at its first row.
  void Write(const Geometry& g, Cell* cells, int32_t* pairs, int64_t stride) const {
    for (int64_t tap = 0; tap < g.taps(); ++tap) std::fill_n(pairs + tap * stride, rows_, -1);
    for (int64_t i = 0, row = -1; i < std::ssize(readings_); ++i) {
      if (BeginsARow(i)) cells[++row] = CellOf(g.output, readings_[i].key);
      pairs[readings_[i].tap * stride + row] = readings_[i].row;
    }
  }

 private:
  bool BeginsARow(size_t i) const { return i == 0 || readings_[i].key != readings_[i - 1].key; }

  std::vector<Keyed> readings_;  // Each output once for every input row that it reads, sorted.
  int64_t rows_ = 0;
};

// Slabs are a thread's work, and small enough to be sorted in its cache.
std::span<const int32_t> WriteStrided(plugin::Call& call, const Geometry& g, std::span<const Cell> given,
                                      std::span<const Keyed> inputs) {
  constexpr int64_t kInputsPerSlab = 2048;
  const int64_t planes = g.batch * g.output[0];
  std::vector<Slab> slabs(std::min(planes, std::ssize(inputs) / kInputsPerSlab + 1));
  call.ParallelFor(std::ssize(slabs), [&](int64_t slab, int /*worker*/) {
    const int64_t first = planes * slab / std::ssize(slabs);
    const int64_t end = planes * (slab + 1) / std::ssize(slabs);
    // Where the inputs begin that lie `beyond` the first tap of a plane of outputs.
    const auto find = [&](int64_t plane, int64_t beyond) {
      const int64_t x = std::clamp<int64_t>(plane % g.output[0] * g.stride[0] - g.padding[0] + beyond, 0, g.input[0]);
      return std::ranges::lower_bound(inputs, KeyOf(g.input, plane / g.output[0], x, 0, 0), {}, &Keyed::key);
    };
    slabs[slab] = Slab(g, given, {find(first, 0), find(end - 1, (g.kernel[0] - 1) * g.dilation[0] + 1)},
                       KeyOf(g.output, 0, first, 0, 0), KeyOf(g.output, 0, end, 0, 0));
  });
  std::vector<int64_t> starts = {0};
  for (const Slab& slab : slabs) starts.push_back(starts.back() + slab.rows());
  const int64_t rows = starts.back();
  Check(rows <= kMaxRows, "there are too many active cells");
  auto* const cells = reinterpret_cast<Cell*>(call.Output<int32_t>(kIndices, {rows, 4}));
  auto* const pairs = call.Output<int32_t>(kPairs, {g.taps(), rows});
  call.ParallelFor(std::ssize(slabs), [&](int64_t slab, int /*worker*/) {
    slabs[slab].Write(g, cells + starts[slab], pairs + starts[slab], rows);
  });
  return {pairs, static_cast<size_t>(g.taps() * rows)};
}

// Writes the rows of `pairs` for the taps (r0, r1, any). Those read one column of the grid for each cell.
void MatchColumn(const Geometry& g, int64_t r0, int64_t r1, std::span<const Cell> cells, std::span<const Keyed> sorted,
                 int32_t* pairs) {
  const int64_t rows = std::ssize(cells);
  std::fill_n(pairs, g.kernel[2] * rows, -1);
  auto first = sorted.begin();
  for (const Keyed& output : sorted) {
    const Cell& cell = cells[output.row];
    const int64_t x = cell[1] - g.padding[0] + r0 * g.dilation[0];
    const int64_t y = cell[2] - g.padding[1] + r1 * g.dilation[1];
    const int64_t z = cell[3] - g.padding[2];
    if (x < 0 || x >= g.input[0] || y < 0 || y >= g.input[1]) continue;
    const uint64_t column = KeyOf(g.input, cell[0], x, y, 0);
    const uint64_t lowest = column + std::max<int64_t>(z, 0);
    const uint64_t highest = column + std::min(cell[3] + g.padding[2], g.input[2] - 1);
    while (first != sorted.end() && first->key < lowest) ++first;
    for (auto input = first; input != sorted.end() && input->key <= highest; ++input) {
      const auto offset = static_cast<int32_t>(static_cast<int64_t>(input->key - column) - z);
      const auto dilation = static_cast<int32_t>(g.dilation[2]);
      if (offset % dilation == 0) pairs[offset / dilation * rows + output.row] = input->row;
    }
  }
}

// If one cell reads another through a tap, that one reads the first through the opposite tap.
void Mirror(const int32_t* tap, int32_t* opposite, int64_t rows) {
  std::fill_n(opposite, rows, -1);
  int32_t unused = 0;
  for (int32_t row = 0; row < rows; ++row) *(tap[row] >= 0 ? opposite + tap[row] : &unused) = row;
}

std::span<const int32_t> WriteSubmanifold(plugin::Call& call, const Geometry& g, std::span<const Cell> cells,
                                          std::span<const Keyed> sorted) {
  const int64_t rows = std::ssize(cells);
  const int64_t taps = g.taps();
  const int64_t height = g.kernel[2];
  const int64_t middle = taps / height / 2;
  if (call.WantsOutput(kIndices))
    std::ranges::copy(cells, reinterpret_cast<Cell*>(call.Output<int32_t>(kIndices, {rows, 4})));
  auto* const pairs = call.Output<int32_t>(kPairs, {taps, rows});
  call.ParallelFor(middle + 1, [&](int64_t column, int /*worker*/) {
    MatchColumn(g, column / g.kernel[1], column % g.kernel[1], cells, sorted, pairs + column * height * rows);
    if (column == middle) return;
    for (int64_t tap = column * height; tap < (column + 1) * height; ++tap)
      Mirror(pairs + tap * rows, pairs + (taps - 1 - tap) * rows, rows);
  });
  return {pairs, static_cast<size_t>(taps * rows)};
}

// The masks are in the sorted order too, as upstream leaves them.
void WriteMasks(plugin::Call& call, const int32_t* pairs, int64_t taps, int64_t rows, bool sorts) {
  std::vector<uint32_t> bits(rows);
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t row = 0; row < rows; ++row) bits[row] |= static_cast<uint32_t>(pairs[tap * rows + row] >= 0) << tap;
  }
  std::vector<Keyed> masks(rows);
  for (int32_t row = 0; row < rows; ++row) masks[row] = {bits[row], row};
  if (sorts) Sort(masks, uint64_t{1} << taps);
  std::ranges::transform(masks, call.Output<int32_t>(kMasks, {rows, 1}),
                         [](const Keyed& mask) { return static_cast<int32_t>(mask.key); });
  std::ranges::transform(masks, call.Output<int32_t>(kOrder, {rows}), &Keyed::row);
}

}  // namespace

GetIndicePairs::GetIndicePairs(plugin::Node& node)
    : is_submanifold_(node.Int("subm", 0) != 0),
      sorts_masks_(node.Int("do_sort", 1) != 0),
      geometry_{.input = ReadTriple(node, "spatial_shape", 1, /*is_required=*/true),
                .output = {},
                .kernel = ReadTriple(node, "ksize", 1, /*is_required=*/true),
                .stride = ReadTriple(node, "stride", 1),
                .padding = ReadTriple(node, "padding", 0),
                .dilation = ReadTriple(node, "dilation", 1),
                .batch = node.Int("batch_size", 1)} {
  Check(node.Int("transpose", 0) == 0, "transpose=1 is not supported");
  // These have no bearing on the result.
  node.Int("algo", 0);
  node.Int("is_train", 0);
  node.Ints("out_padding");

  Geometry& g = geometry_;
  Check(g.taps() <= kMaxTaps, "the kernel has ", g.taps(), " taps but a mask has ", kMaxTaps, " bits");
  Check(g.batch >= 1 && g.batch <= kMaxSize, "batch_size must be from 1 to ", kMaxSize);
  double cells = static_cast<double>(g.batch);
  for (int axis = 0; axis < 3; ++axis) {
    Check(!is_submanifold_ || g.kernel[axis] % 2 == 1, "with subm=1 each ksize must be odd");
    if (is_submanifold_) g.stride[axis] = 1;
    if (is_submanifold_) g.padding[axis] = g.kernel[axis] / 2 * g.dilation[axis];
    const int64_t travel = g.input[axis] + 2 * g.padding[axis] - g.dilation[axis] * (g.kernel[axis] - 1) - 1;
    Check(travel >= 0, "the kernel is larger than the padded grid along axis ", axis);
    g.output[axis] = travel / g.stride[axis] + 1;
    cells *= static_cast<double>(std::max(g.input[axis], g.output[axis]));
  }
  Check(cells <= kMaxCells, "the grid has too many cells");
  // So the layers of one stage read the same indices, and the engine merges their tables.
  if (is_submanifold_) node.DeclareCopy(kIndices, 0);
}

void GetIndicePairs::Run(plugin::Call& call) const {
  const plugin::TensorView indices = call.Input(0);
  Check(indices.rank() == 2 && indices.shape()[1] == 4 && indices.shape()[0] <= kMaxRows,
        "the indices must have shape [N, 4]");
  const std::span given(reinterpret_cast<const Cell*>(indices.data<int32_t>()), indices.shape()[0]);
  const std::vector<Keyed> inputs = SortedInputs(geometry_, given);
  const std::span<const int32_t> pairs =
      (is_submanifold_ ? WriteSubmanifold : WriteStrided)(call, geometry_, given, inputs);
  const int64_t rows = std::ssize(pairs) / geometry_.taps();
  WriteMasks(call, pairs.data(), geometry_.taps(), rows, sorts_masks_);
  *call.Output<int32_t>(kCount, {}) = static_cast<int32_t>(rows);
}

}  // namespace sparse_conv

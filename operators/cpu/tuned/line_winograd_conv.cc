// Winograd's F(4, r) along one axis. winograd_lines.h has the geometry, and winograd_guard.h the reason for computing
// the outputs of faint windows directly.
//
// A block of tiles is transformed into [point, phase, tile, pixel of the padded section, channel]. A row of the
// products is one output pixel of one tile's section. Rows are multiplied and transformed back a chunk at a time.
#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "caffe2_lite/base/small_buffer.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/operator/constant_cache.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/grain.h"
#include "operators/cpu/simd/cache_lines.h"
#include "operators/cpu/simd/int16_points.h"
#include "operators/cpu/simd/line_winograd.h"
#include "operators/cpu/simd/winograd.h"
#include "operators/cpu/tuned/conv_algorithms.h"
#include "operators/cpu/tuned/direct_outputs.h"
#include "operators/cpu/tuned/winograd_filters.h"
#include "operators/cpu/tuned/winograd_lines.h"
#include "operators/nn/padded_images.h"

namespace caffe2_lite {
namespace {

namespace line = simd::line_winograd;
using line::kEnergyFloats;
using line::kOutputs;
using simd::StaggeredStride;
using simd::winograd::FloatPoints;
using simd::winograd::RoundedPoints;

// A chunk goes through all its stages while it is in the cache, but each chunk reads all the weights.
constexpr int64_t kChunkFloats = 48 * 1024;
constexpr int64_t kMinChunkRows = 96;
constexpr int64_t kMaxChunkRows = 192;
constexpr int64_t kGrainFloats = 4 * 1024;
// Sections are transformed and then measured in pieces that stay in the L1 cache.
constexpr int64_t kPieceFloats = 256;
// Enough for the points of a piece of 1,024 channels.
constexpr size_t kStackFloats = 9 * 1024;

struct LineFiltersKey {
  using Value = PointFilters;
  int64_t section_taps;
  int64_t phases;
  int64_t precision;
};

std::vector<float> Squares(std::vector<float> values) {
  for (float& value : values) value *= value;
  return values;
}

// Where outputs ignore so many channels, most windows would seem faint.
bool MostChannelsCountForAll(const FilterSurvey& survey) {
  const auto weight = [](const std::vector<float>& scales) {
    return std::inner_product(scales.begin(), scales.end(), scales.begin(), 0.F);
  };
  return 2 * weight(survey.LeastChannelScales()) >= weight(survey.ChannelScales());
}

class LineWinogradConv {
 public:
  LineWinogradConv(PrepareContext& ctx, const ConvShape& shape, WinogradLines tiles,
                   std::shared_ptr<const PointFilters> filters)
      : tiles_(std::move(tiles)),
        filters_(std::move(filters)),
        inputs_(shape.input.channels),
        outputs_(shape.output.channels),
        section_(1, tiles_.section.axes, inputs_),
        section_inputs_(tiles_.section.Count(&WindowAxis::input)),
        section_starts_(section_.Starts(1)),
        section_taps_(section_.Runs(1, /*joined=*/false)),
        pixel_weights_(Squares(filters_->survey->LeastChannelScales())),
        tile_weights_(Squares(filters_->survey->ChannelScales())) {
    CutIntoBlocks(ctx.threads());
    ListOffsets();
    int64_t longest = 0;
    for (const PaddedImages::Stretch& stretch : section_.stretches()) longest = std::max(longest, stretch.count);
    piece_pixels_ = std::min({longest, GrainFor(kPieceFloats, inputs_), FloatPoints::kMaxPixels / line::kMaxPoints});
    zeros_.resize(piece_pixels_ * inputs_);

    const int points = tiles_.parts.points();
    const int64_t pixels = NumElements({{tiles_.parts.phases(), block_slots_, section_.pixels()}});
    if (Rounds()) {
      input_stride_ = StaggeredStride(piece_pixels_ * inputs_);
      block_floats_ = RoundedPoints::Floats(*filters_->rounded, pixels);
      product_cols_ = filters_->rounded->cols;
    } else {
      input_stride_ = StaggeredStride(CheckedMul(pixels, inputs_));
      block_floats_ = CheckedMul(points, input_stride_);
      product_cols_ = outputs_;
    }
    output_stride_ = StaggeredStride(chunk_rows_ * product_cols_);
    transformed_ = ctx.ReserveScratch<float>(CheckedMul(block_workers_, block_floats_));
    energies_ = ctx.ReserveScratch<float>(NumElements({{block_workers_, pixels, kEnergyFloats}}));
    const int workers = std::max(block_workers_, chunk_workers_);
    products_ = ctx.ReserveScratch<float>(int64_t{workers} * points * output_stride_);
    windows_ = ctx.ReserveScratch<float>(workers * DirectOutputs::ScratchFor(filters_->survey->shape()));
  }

  void operator()(const RunContext& run, const simd::Epilogue& epilogue, float* y) const {
    const int64_t tiles = tiles_.lines * tiles_.per_line;
    const int threads = block_workers_ > 1 ? 1 : run.threads;
    ParallelFor(block_workers_, blocks_, [&](int64_t index, int worker) {
      const int64_t first = tiles * index / blocks_;
      const int64_t end = tiles * (index + 1) / blocks_;
      const Block block = {
          .run = run,
          .epilogue = epilogue,
          .y = y,
          .first_slot = SlotOf(first),
          .points = run.Scratch<float>(transformed_) + worker * block_floats_,
          .energies = run.Scratch<float>(energies_) + worker * tiles_.parts.phases() * PhasePixels() * kEnergyFloats};
      TransformInputs(block, SlotOf(end - 1) + tiles_.halo + 1 - block.first_slot, threads);

      const int64_t rows = (end - first) * SectionOutputs();
      const int64_t chunks = std::min(rows, RoundUp(CeilDiv(rows, chunk_rows_), chunk_workers_));
      ParallelFor(chunk_workers_, chunks, [&](int64_t chunk, int chunk_worker) {
        const auto row_at = [&](int64_t i) { return first * SectionOutputs() + rows * i / chunks; };
        Finish(block, RowsOf(block, row_at(chunk), row_at(chunk + 1)), worker + chunk_worker,
               chunk_workers_ > 1 ? 1 : threads);
      });
    });
  }

 private:
  // A slot is a tile of the input. Each line has `halo` more of them than it has tiles of the output.
  struct Block {
    const RunContext& run;
    const simd::Epilogue& epilogue;
    float* y;
    int64_t first_slot;
    float* points;
    float* energies;
  };

  // The rows of one chunk. The masks have a bit for each of a row's outputs.
  struct Rows {
    int64_t count;
    std::array<int64_t, kMaxChunkRows> starts;  // In each point of the block. See Unit.
    std::array<int64_t, kMaxChunkRows> places;  // Of the first output.
    std::array<uint8_t, kMaxChunkRows> inside;
    std::array<uint8_t, kMaxChunkRows> trusted;
  };

  bool Rounds() const { return filters_->rounded.has_value(); }
  int64_t SectionOutputs() const { return std::ssize(section_starts_); }
  int64_t PhasePixels() const { return block_slots_ * section_.pixels(); }
  // A pixel's part in the offsets of rows and runs: so many floats, or one cell of RoundedPoints.
  int64_t Unit() const { return Rounds() ? 1 : inputs_; }
  RoundedPoints Rounded(const Block& block) const {
    return {*filters_->rounded, tiles_.parts.phases() * PhasePixels(), block.points};
  }
  int64_t OutputStep() const { return tiles_.axis.dilation * SectionOutputs() * outputs_; }
  int64_t SlotOf(int64_t tile) const { return tile + tile / tiles_.per_line * tiles_.halo; }

  // Threads take whole blocks if there are enough, or else whole chunks, or else share each stage of each chunk.
  void CutIntoBlocks(int threads) {
    const int64_t row_floats = tiles_.parts.points() * (tiles_.parts.phases() * inputs_ + outputs_);
    chunk_rows_ = std::clamp(kChunkFloats / row_floats, kMinChunkRows, kMaxChunkRows);
    // A halo is transformed by both of the blocks that read it.
    const int64_t most_tiles = std::max({chunk_rows_ / SectionOutputs(), 4 * tiles_.halo, int64_t{1}});
    const int64_t tiles = tiles_.lines * tiles_.per_line;
    blocks_ = CeilDiv(tiles, most_tiles);
    block_workers_ = blocks_ >= 4 * int64_t{threads} || (blocks_ >= threads && most_tiles > 4) ? threads : 1;
    blocks_ = std::min(tiles, RoundUp(blocks_, block_workers_));
    const int64_t block_tiles = CeilDiv(tiles, blocks_);
    chunk_workers_ = block_workers_ == 1 && block_tiles * SectionOutputs() >= threads * kMinChunkRows / 2 ? threads : 1;
    const int64_t crossed_lines = std::min(tiles_.lines - 1, CeilDiv(block_tiles - 1, tiles_.per_line));
    block_slots_ = block_tiles + (crossed_lines + 1) * tiles_.halo;
  }

  void ListOffsets() {
    const std::vector<int64_t> section_runs = section_.Runs(Unit(), /*joined=*/!Rounds());
    for (const LineParts::Part& part : tiles_.parts.all()) {
      const int64_t pixel = part.phase * PhasePixels() + part.shift * tiles_.axis.dilation * section_.pixels();
      for (const int64_t run : section_runs) runs_.push_back(pixel * Unit() + run);
      for (const int64_t tap : section_taps_) {
        tile_energies_.push_back((pixel + tap) * kEnergyFloats + tiles_.parts.points());
        for (int t = 0; t < part.taps; ++t) tap_energies_.push_back((pixel + tap) * kEnergyFloats + t);
      }
    }
  }

  // The section at this position of a line, or null for padding.
  const float* SectionAt(const Block& block, int64_t line, int64_t position) const {
    if (position < 0 || position >= tiles_.axis.input) return nullptr;
    return block.run.In<float>(0) + (line * tiles_.axis.input + position) * section_inputs_ * inputs_;
  }

  void TransformInputs(const Block& block, int64_t slots, int threads) const {
    const int64_t pixels = section_.pixels();
    const int64_t line_slots = tiles_.per_line + tiles_.halo;
    ParallelForRanges(threads, slots * pixels, GrainFor(kGrainFloats, inputs_), [&](int64_t begin, int64_t end) {
      int64_t line = (block.first_slot + begin / pixels) / line_slots;
      int64_t tile = (block.first_slot + begin / pixels) % line_slots;
      for (int64_t origin = begin - begin % pixels; origin < end; origin += pixels) {
        for (int64_t phase = 0; phase < tiles_.parts.phases(); ++phase) {
          Sections sections;
          const int64_t first = tiles_.axis.Position(tiles_.FirstOutput(tile), 0) + phase;
          for (int p = 0; p < tiles_.parts.points(); ++p)
            sections[p] = SectionAt(block, line, first + p * tiles_.axis.stride * tiles_.axis.dilation);
          TransformSections(block, sections, phase * PhasePixels() + origin, std::max<int64_t>(begin - origin, 0),
                            std::min(end - origin, pixels));
        }
        if (++tile == line_slots) {
          tile = 0;
          ++line;
        }
      }
    });
  }

  using Sections = std::array<const float*, line::kMaxPoints>;

  // Pixels [begin, end) of one tile's padded sections, whose first is pixel `origin` of the block.
  void TransformSections(const Block& block, const Sections& sections, int64_t origin, int64_t begin,
                         int64_t end) const {
    using Stretch = PaddedImages::Stretch;
    line::InputTiles in = {{}, 0, inputs_, pixel_weights_.data(), tile_weights_.data()};
    auto stretch = std::ranges::upper_bound(section_.stretches(), begin, {}, &Stretch::first) - 1;
    for (; begin < end; begin += in.count) {
      if (begin == stretch->first + stretch->count) ++stretch;
      in.count = std::min({end - begin, stretch->first + stretch->count - begin, piece_pixels_});
      const int64_t source = (stretch->source + begin - stretch->first) * inputs_;
      for (int p = 0; p < tiles_.parts.points(); ++p) {
        const bool is_padding = sections[p] == nullptr || stretch->source == Stretch::kPadding;
        in.pixels[p] = is_padding ? zeros_.data() : sections[p] + source;
      }
      TransformPiece(block, in, origin + begin);
    }
  }

  // Its first pixel is pixel `first` of the block.
  void TransformPiece(const Block& block, const line::InputTiles& in, int64_t first) const {
    const int points = tiles_.parts.points();
    float* const energies = block.energies + first * kEnergyFloats;
    if (Rounds()) {
      alignas(kAlignment) SmallBuffer<float, kStackFloats> floats(points * input_stride_);
      line::TransformInputs(in, {points, floats.data(), input_stride_}, energies);
      const RoundedPoints rounded = Rounded(block);
      bool are_usable = true;
      for (int64_t segment = 0; segment < rounded.filters().segments; ++segment) {
        const float* const from = floats.data() + rounded.filters().SegmentStart(segment);
        are_usable &= simd::winograd::Round({from, input_stride_, inputs_, in.count, segment}, rounded, first);
      }
      // No output is trusted beside a tile whose energy is infinite.
      for (int64_t i = 0; i < in.count && !are_usable; ++i) {
        if (!rounded.IsUsable(first + i)) energies[i * kEnergyFloats + points] = std::numeric_limits<float>::infinity();
      }
    } else {
      line::TransformInputs(in, {points, block.points + first * inputs_, input_stride_}, energies);
    }
  }

  // The outputs whose windows are not faint beside the tiles that they are computed from.
  uint8_t Trusted(const float* energies) const {
    constexpr float kLeastTrusted = 1e-30F;
    float total = 0;
    for (const int64_t at : tile_energies_) total += energies[at];
    const bool is_in_range = total > kLeastTrusted && total < 1 / kLeastTrusted;
    if (!is_in_range) return 0;
    std::array<float, kOutputs> windows = {};
    for (const int64_t at : tap_energies_) {
      for (int o = 0; o < kOutputs; ++o) windows[o] += energies[at + o];
    }
    const float least = total / (simd::winograd::kFaintness * simd::winograd::kFaintness);
    unsigned trusted = 0;
    for (int o = 0; o < kOutputs; ++o) trusted |= (windows[o] >= least ? 1U : 0U) << o;
    return static_cast<uint8_t>(trusted);
  }

  Rows RowsOf(const Block& block, int64_t first, int64_t end) const {
    Rows rows;  // NOLINT(cppcoreguidelines-pro-type-member-init): only `count` of each array are used.
    rows.count = end - first;
    int64_t pixel = first % SectionOutputs();
    int64_t line = first / SectionOutputs() / tiles_.per_line;
    int64_t tile = first / SectionOutputs() % tiles_.per_line;
    for (int64_t i = 0; i < rows.count; pixel = 0) {
      const int64_t slot = line * (tiles_.per_line + tiles_.halo) + tile - block.first_slot;
      const int64_t output = tiles_.FirstOutput(tile);
      unsigned inside = 0;
      for (int o = 0; o < kOutputs; ++o)
        inside |= (output + o * tiles_.axis.dilation < tiles_.axis.output ? 1U : 0U) << o;
      for (; i < rows.count && pixel < SectionOutputs(); ++i, ++pixel) {
        const int64_t start = slot * section_.pixels() + section_starts_[pixel];
        rows.starts[i] = start * Unit();
        rows.places[i] = ((line * tiles_.axis.output + output) * SectionOutputs() + pixel) * outputs_;
        rows.inside[i] = static_cast<uint8_t>(inside);
        rows.trusted[i] = rows.inside[i] & Trusted(block.energies + start * kEnergyFloats);
      }
      if (++tile == tiles_.per_line) {
        tile = 0;
        ++line;
      }
    }
    return rows;
  }

  void Multiply(const Block& block, const Rows& rows, float* products, int threads) const {
    const LineParts& parts = tiles_.parts;
    if (Rounds()) {
      const RoundedPoints rounded = Rounded(block);
      ParallelFor(threads, rounded.filters().strips() * parts.points(), [&](int64_t task, int) {
        const int64_t point = task % parts.points();
        const int64_t strip = task / parts.points();
        simd::winograd::Multiply({rounded, std::span(rows.starts).first(rows.count), runs_.data(), point, strip,
                                  products + point * output_stride_ + strip * simd::kPackedColumnGrain, product_cols_});
      });
    } else {
      for (int point = 0; point < parts.points(); ++point) {
        const size_t runs = runs_.size() / parts.all().size() * parts.CountAt(point);
        simd::Multiply(
            {{block.points + point * input_stride_, rows.count, 0, rows.starts.data(), std::span(runs_).first(runs)},
             filters_->floats->points[point],
             products + point * output_stride_,
             outputs_},
            threads);
      }
    }
  }

  void Finish(const Block& block, const Rows& rows, int worker, int threads) const {
    const int points = tiles_.parts.points();
    float* const products = block.run.Scratch<float>(products_) + output_stride_ * worker * points;
    Multiply(block, rows, products, threads);

    const simd::Epilogue in_registers = OnlyClipping(block.epilogue);
    ParallelForRanges(threads, rows.count, GrainFor(kGrainFloats, outputs_), [&](int64_t begin, int64_t end) {
      line::TransformOutputs({points, products + begin * product_cols_, output_stride_},
                             {block.y, &rows.places[begin], &rows.trusted[begin], end - begin, OutputStep(), outputs_,
                              product_cols_, in_registers});
    });
    if (!std::equal(rows.inside.begin(), rows.inside.begin() + rows.count, rows.trusted.begin()))
      Mend(block, rows, worker);
    if (!block.epilogue.activation.only_clips()) Activate(block, rows);
  }

  void Mend(const Block& block, const Rows& rows, int worker) const {
    const FilterSurvey& survey = *filters_->survey;
    const simd::Epilogue epilogue = OnlyClipping(block.epilogue);
    float* const windows = block.run.Scratch<float>(windows_) + worker * DirectOutputs::ScratchFor(survey.shape());
    DirectOutputs direct(survey, windows, epilogue, block.y);
    for (int64_t i = 0; i < rows.count; ++i) {
      for (int o = 0; o < kOutputs; ++o) {
        if (((rows.inside[i] & ~rows.trusted[i]) >> o & 1) == 0) continue;
        const int64_t place = rows.places[i] + o * OutputStep();
        float* const window = direct.window();
        const float* const end = CopyWindow(block, place / outputs_, window);
        if (std::all_of<const float*>(window, end, [](float x) { return x == 0; })) {
          simd::winograd::FinishZeros(epilogue.At(0, place), block.y + place, outputs_);
        } else {
          direct.Add(place);
        }
      }
    }
    direct.Flush();
  }

  // Of the output pixel at this row-major position. Returns the end of the copy.
  float* CopyWindow(const Block& block, int64_t pixel, float* to) const {
    using Stretch = PaddedImages::Stretch;
    const int64_t line = pixel / SectionOutputs() / tiles_.axis.output;
    const int64_t output = pixel / SectionOutputs() % tiles_.axis.output;
    for (int64_t t = 0; t < tiles_.axis.kernel; ++t) {
      const float* const section = SectionAt(block, line, tiles_.axis.Position(output, t));
      for (const int64_t tap : section_taps_) {
        const int64_t at = section_starts_[pixel % SectionOutputs()] + tap;
        const Stretch& stretch = std::ranges::upper_bound(section_.stretches(), at, {}, &Stretch::first)[-1];
        to = section == nullptr || stretch.source == Stretch::kPadding
                 ? std::fill_n(to, inputs_, 0.F)
                 : std::copy_n(section + (stretch.source + at - stretch.first) * inputs_, inputs_, to);
      }
    }
    return to;
  }

  // In stretches that are as long as can be, since a pixel may have few channels.
  void Activate(const Block& block, const Rows& rows) const {
    WindowAxis::Range waiting = {0, 0};
    const auto flush = [&] {
      simd::Activate(block.epilogue.activation, block.y + waiting.begin, block.y + waiting.begin, waiting.size());
    };
    for (int64_t first = 0, end = 1; first < rows.count; first = end++) {
      const auto follows = [&](int64_t i) {
        return rows.places[i] == rows.places[i - 1] + outputs_ && rows.inside[i] == rows.inside[i - 1];
      };
      while (end < rows.count && follows(end)) ++end;
      for (int o = 0; (rows.inside[first] >> o & 1) != 0; ++o) {
        const int64_t place = rows.places[first] + o * OutputStep();
        if (place != waiting.end) {
          flush();
          waiting.begin = place;
        }
        waiting.end = place + (end - first) * outputs_;
      }
    }
    flush();
  }

  WinogradLines tiles_;
  std::shared_ptr<const PointFilters> filters_;
  int64_t inputs_;
  int64_t outputs_;
  PaddedImages section_;
  int64_t section_inputs_;
  // In pixels of a padded section: where each output's window begins, and its taps from there.
  std::vector<int64_t> section_starts_;
  std::vector<int64_t> section_taps_;
  std::vector<float> pixel_weights_;
  std::vector<float> tile_weights_;
  int64_t piece_pixels_;
  std::vector<float> zeros_;

  int64_t blocks_ = 0;
  int64_t block_slots_ = 0;  // The most that one has.
  int64_t chunk_rows_ = 0;
  // At most one of these is above 1.
  int block_workers_ = 1;
  int chunk_workers_ = 1;

  // From the start of a row: its runs in each point, and the energies of its tiles and of its first output's taps.
  std::vector<int64_t> runs_;
  std::vector<int64_t> tile_energies_;
  std::vector<int64_t> tap_energies_;

  // From one point's floats to the next's, before and after the products. If they are rounded, the first are a piece's.
  int64_t input_stride_;
  int64_t output_stride_;
  int64_t block_floats_;
  int64_t product_cols_;
  // Offsets into scratch memory.
  size_t transformed_;
  size_t energies_;
  size_t products_;
  size_t windows_;
};

}  // namespace

LayerEpilogue::Product PrepareLineWinogradConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w,
                                               Precision precision) {
  std::optional<WinogradLines> tiles = WinogradLines::For(shape, precision);
  if (!tiles) return {};
  const LineFiltersKey key = {tiles->section.Count(&WindowAxis::kernel), tiles->parts.phases(),
                              static_cast<int64_t>(precision)};
  std::shared_ptr<const PointFilters> filters = ctx.cache().Get({&w}, key, [&] {
    const auto pack = [&](FilterSurvey& survey) { return TransformFilters(w, *tiles, ctx.threads(), survey); };
    return PointFilters({w, pack, MostChannelsCountForAll}, precision, ctx.threads());
  });
  if (!filters->floats && !filters->rounded) return {};
  return LineWinogradConv(ctx, shape, std::move(*tiles), std::move(filters));
}

}  // namespace caffe2_lite

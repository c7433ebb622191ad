// Softmax(scale * Q * transpose(K) + mask) * V. A block takes a few queries of one head through the keys, a tile at a
// time, and keeps only that tile's scores.
#pragma once

#include <cmath>
#include <cstdint>

#include "operators/cpu/simd/attention.h"
#include "operators/cuda/kernels/block.h"
#include "operators/cuda/kernels/elements.h"

namespace caffe2_lite::cuda {

struct Attend {
  enum Buffer : uint8_t { kQ, kK, kV, kMask, kKeyCounts, kY };  // kMask and the int64 kKeyCounts may be null.

  // A matrix for each head.
  struct Matrices {
    Indexer start;
    int32_t row_stride;
    int32_t col_stride;

    C2L_HOST_DEVICE int32_t At(int32_t first, uint32_t row, uint32_t col) const {
      return first + static_cast<int32_t>(row) * row_stride + static_cast<int32_t>(col) * col_stride;
    }
  };

  // Where the tiles begin in shared memory. The keys' rows have an odd length, so that neighbouring threads read
  // different banks. The values have an extra column of ones, whose product with the weights is their sum.
  struct Tiles {
    C2L_HOST_DEVICE explicit Tiles(const Attend& a)
        : key_stride(a.size | 1),
          value_stride(a.value_size + 1),
          keys(a.tile_queries * a.size),
          values(keys + a.tile_keys * key_stride),
          scores(values + a.tile_keys * value_stride),
          sums(scores + a.tile_queries * a.tile_keys),
          tops(sums + a.tile_queries * value_stride),
          carries(tops + a.tile_queries),
          end(carries + a.tile_queries) {}

    uint32_t key_stride;
    uint32_t value_stride;
    uint32_t keys;  // The queries come before these.
    uint32_t values;
    uint32_t scores;
    uint32_t sums;
    uint32_t tops;     // Each query's largest score so far.
    uint32_t carries;  // By what this tile shrinks its earlier weights.
    uint32_t end;
  };

  C2L_HOST_DEVICE uint32_t blocks_per_head() const { return (queries + tile_queries - 1) / tile_queries; }
  Geometry geometry() const { return {heads * blocks_per_head(), kMaxBlockSize, static_cast<int>(Tiles(*this).end)}; }

  template <class Block>
  C2L_HOST_DEVICE void operator()(Block& block, const Buffers& buffers) const {
    const Tiles at(*this);
    float* const shared = block.shared();
    const uint32_t head = block.index() / blocks_per_head();
    const uint32_t first = block.index() % blocks_per_head() * tile_queries;
    const uint32_t rows = scalar::Min()(tile_queries, queries - first);

    const int32_t q_start = q.start(head);
    ShareOut(block, rows * size,
             [&](uint32_t i) { shared[i] = LoadFloat(dtype, buffers[kQ], q.At(q_start, first + i / size, i % size)); });
    ShareOut(block, rows * at.value_stride, [&](uint32_t i) {
      shared[at.sums + i] = 0;
      if (i < rows) shared[at.tops + i] = scalar::kLowest<float>;
    });

    const uint32_t length = CountKeys(block, buffers, head);
    const auto begin = static_cast<uint32_t>(window.For(first, length, keys).begin);
    const auto end = static_cast<uint32_t>(window.For(first + rows - 1, length, keys).end);
    for (uint32_t key = begin; key < end; key += tile_keys) {
      const Tile tile = {head, length, first, rows, key, scalar::Min()(tile_keys, end - key)};
      LoadKeys(block, buffers, at, tile);
      Score(block, buffers, at, tile);
      Accumulate(block, at, tile);
    }

    const int32_t y_start = y.start(head);
    ShareOut(block, rows * value_size, [&](uint32_t i) {
      const float* const sums = shared + at.sums + i / value_size * at.value_stride;
      const float total = sums[value_size];
      using Zeros = simd::Weighting::Zeros;
      const bool is_zero =
          total == 0 ? weighting.zeros != Zeros::kNever : weighting.zeros == Zeros::kAlways && scalar::IsNaN(total);
      StoreFloat(dtype, buffers[kY], y.At(y_start, first + i / value_size, i % value_size),
                 is_zero ? 0 : sums[i % value_size] / total);
    });
  }

  struct Tile {
    uint32_t head;
    uint32_t length;  // The sample's keys that are no padding.
    uint32_t first_query;
    uint32_t rows;
    uint32_t first_key;
    uint32_t cols;
  };

  template <class Block>
  C2L_HOST_DEVICE uint32_t CountKeys(Block& block, const Buffers& buffers, uint32_t head) const {
    if (buffers[kKeyCounts] == nullptr) return keys;
    const int64_t count = static_cast<const int64_t*>(buffers[kKeyCounts])[head / heads_per_sample];
    if (count >= 0 && count <= stored_keys) return static_cast<uint32_t>(count);
    ShareOut(block, 1, [&](uint32_t) { buffers.fault->Report(Fault::Kind::kKeyCount, count, stored_keys); });
    return 0;
  }

  template <class Block>
  C2L_HOST_DEVICE void LoadKeys(Block& block, const Buffers& buffers, const Tiles& at, const Tile& tile) const {
    float* const shared = block.shared();
    const int32_t k_start = k.start(tile.head);
    const int32_t v_start = v.start(tile.head);
    block.ForEachThread([&](int thread) {
      for (uint32_t i = thread; i < tile.cols * size; i += block.size()) {
        shared[at.keys + i / size * at.key_stride + i % size] =
            LoadFloat(dtype, buffers[kK], k.At(k_start, tile.first_key + i / size, i % size));
      }
      for (uint32_t i = thread; i < tile.cols * at.value_stride; i += block.size()) {
        const uint32_t key = tile.first_key + i / at.value_stride;
        const uint32_t col = i % at.value_stride;
        shared[at.values + i] = col < value_size ? LoadFloat(dtype, buffers[kV], v.At(v_start, key, col)) : 1;
      }
    });
  }

  template <class Block>
  C2L_HOST_DEVICE void Score(Block& block, const Buffers& buffers, const Tiles& at, const Tile& tile) const {
    float* const shared = block.shared();
    const int32_t mask_start = mask.start(tile.head);
    ShareOut(block, tile.rows * tile.cols, [&](uint32_t i) {
      const float* const query = shared + i / tile.cols * size;
      const float* const key = shared + at.keys + i % tile.cols * at.key_stride;
      float score = 0;
      for (uint32_t j = 0; j < size; ++j) score += query[j] * key[j];
      score *= weighting.scale;
      if (weighting.softcap > 0) score = weighting.softcap * std::tanh(score / weighting.softcap);

      const uint32_t row = tile.first_query + i / tile.cols;
      const uint32_t col = tile.first_key + i % tile.cols;
      if (buffers[kMask] != nullptr) {
        auto bias = Load<float>(mask_type, buffers[kMask], mask.At(mask_start, row, col));
        if (mask_type == DType::kBool) bias = bias != 0 ? 0 : scalar::kLowest<float>;
        score = bias <= weighting.fill ? bias : score + bias;
      }
      const KeyRange visible = window.For(row, tile.length, keys);
      shared[at.scores + i] = col >= visible.begin && col < visible.end ? score : scalar::kLowest<float>;
    });
  }

  template <class Block>
  C2L_HOST_DEVICE void Accumulate(Block& block, const Tiles& at, const Tile& tile) const {
    float* const shared = block.shared();
    // While all of a query's scores are minus infinity, its weights are zero.
    const auto weight = [](float score, float top) {
      return top == scalar::kLowest<float> ? 0 : std::exp(score - top);
    };
    ShareOut(block, tile.rows, [&](uint32_t row) {
      const float before = shared[at.tops + row];
      float top = before;
      for (uint32_t j = 0; j < tile.cols; ++j) top = scalar::Max()(top, shared[at.scores + row * tile.cols + j]);
      shared[at.tops + row] = top;
      shared[at.carries + row] = weight(before, top);
    });
    ShareOut(block, tile.rows * tile.cols, [&](uint32_t i) {
      shared[at.scores + i] = weight(shared[at.scores + i], shared[at.tops + i / tile.cols]);
    });
    ShareOut(block, tile.rows * at.value_stride, [&](uint32_t i) {
      const uint32_t row = i / at.value_stride;
      const float* const weights = shared + at.scores + row * tile.cols;
      const float* const values = shared + at.values + i % at.value_stride;
      float sum = 0;
      for (uint32_t j = 0; j < tile.cols; ++j) sum += weights[j] * values[j * at.value_stride];
      shared[at.sums + i] = shared[at.sums + i] * shared[at.carries + row] + sum;
    });
  }

  DType dtype;
  DType mask_type;
  uint32_t heads;  // Of all samples.
  uint32_t queries;
  uint32_t keys;  // Those that any query may see.
  uint32_t size;
  uint32_t value_size;
  uint32_t tile_queries;
  uint32_t tile_keys;
  Matrices q, k, v, mask, y;
  simd::Weighting weighting;
  // For the Attention operator.
  KeyWindow window = {};
  uint32_t stored_keys = 0;
  uint32_t heads_per_sample = 1;
};

}  // namespace caffe2_lite::cuda

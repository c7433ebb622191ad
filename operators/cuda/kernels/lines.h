// Kernels that fold each line of a tensor: the reductions, softmax and the normalisations.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "operators/cuda/kernels/block.h"
#include "operators/cuda/kernels/elements.h"

namespace caffe2_lite::cuda {

// One thread that stands in for a block.
struct LoneThread {
  C2L_HOST_DEVICE int size() const { return 1; }
  template <class Body>
  C2L_HOST_DEVICE void ForEachThread(const Body& body) const {
    body(0);
  }
  template <class Merge, class Partial>
  C2L_HOST_DEVICE auto Reduce(const Merge& /*merge*/, const Partial& partial) const {
    return partial(0);
  }
};

// Element i of a line is at `start(line) + along(i)`. Each line has a team, which is a block or a lone thread.
struct Lines {
  Geometry geometry() const { return team_size == 1 ? ElementGeometry(count) : Geometry{count, team_size}; }

  // Calls `body(team, line)`.
  template <class Block, class Body>
  C2L_HOST_DEVICE void ForEach(Block& block, const Body& body) const {
    if (team_size > 1) return body(block, block.index());
    ForEachElement(block, count, [&](uint32_t line) {
      LoneThread thread;
      body(thread, line);
    });
  }

  uint32_t count;
  uint32_t length;
  int team_size;
  Indexer start;
  Indexer along;
};

template <class Team, class Term>
C2L_HOST_DEVICE auto SumOf(Team& team, uint32_t count, const Term& term) {
  return Fold(team, count, decltype(term(0)){0}, scalar::Add(), term);
}

template <class Team, class Term>
C2L_HOST_DEVICE auto MaxOf(Team& team, uint32_t count, const Term& term) {
  return Fold(team, count, scalar::kLowest<decltype(term(0))>, scalar::Max(), term);
}

// Those from kL2 on are for floats alone.
enum class Reduction : uint8_t { kSum, kMean, kProd, kMax, kMin, kL1, kSumSquare, kL2, kLogSum, kLogSumExp };

// Computes in double or in int64_t, as the host does. Buffers: the input and the output.
template <class T>
struct Reduce {
  Geometry geometry() const { return lines.geometry(); }

  template <class Block>
  C2L_HOST_DEVICE void operator()(Block& block, const Buffers& buffers) const {
    lines.ForEach(block, [&](auto& team, uint32_t line) {
      const int32_t start = lines.start(line);
      const T result = Compute(team, [&](uint32_t i) { return Load<T>(dtype, buffers[0], start + lines.along(i)); });
      ShareOut(team, 1, [&](uint32_t) { Store(dtype, buffers[1], line, result); });
    });
  }

  template <class Team, class Element>
  C2L_HOST_DEVICE T Compute(Team& team, const Element& x) const {
    const uint32_t n = lines.length;
    if (kind == Reduction::kProd) return Fold(team, n, T{1}, scalar::Mul(), x);
    if (kind == Reduction::kMin) return Fold(team, n, scalar::kHighest<T>, scalar::Min(), x);
    if (kind == Reduction::kMax) return MaxOf(team, n, x);
    if constexpr (std::is_floating_point_v<T>) {
      if (kind == Reduction::kLogSumExp) return LogSumExp(team, x);
    }
    const bool squares = kind == Reduction::kSumSquare || kind == Reduction::kL2;
    const T sum = SumOf(team, n, [&](uint32_t i) {
      const T value = x(i);
      return squares ? scalar::Mul()(value, value) : kind == Reduction::kL1 ? scalar::Abs(value) : value;
    });
    if constexpr (std::is_floating_point_v<T>) {
      if (kind == Reduction::kL2) return std::sqrt(sum);
      if (kind == Reduction::kLogSum) return std::log(sum);
    }
    return kind == Reduction::kMean ? sum / static_cast<T>(n) : sum;
  }

  template <class Team, class Element>
  C2L_HOST_DEVICE double LogSumExp(Team& team, const Element& x) const {
    const double top = MaxOf(team, lines.length, x);
    // Infinities may be equal.
    return top +
           std::log(SumOf(team, lines.length, [&](uint32_t i) { return x(i) == top ? 1 : std::exp(x(i) - top); }));
  }

  Lines lines;
  DType dtype;
  Reduction kind;
};

// ArgMax and ArgMin, in float or in int64_t. A NaN beats every number. Buffers: the input and the int64 output.
template <class T>
struct ArgExtreme {
  struct Candidate {
    T value;
    int32_t index;  // Negative for none.
  };

  Geometry geometry() const { return lines.geometry(); }

  template <class Block>
  C2L_HOST_DEVICE void operator()(Block& block, const Buffers& buffers) const {
    lines.ForEach(block, [&](auto& team, uint32_t line) {
      const int32_t start = lines.start(line);
      const Candidate best = Fold(
          team, lines.length, Candidate{0, -1}, [&](Candidate a, Candidate b) { return Winner(a, b); },
          [&](uint32_t i) {
            return Candidate{Load<T>(dtype, buffers[0], start + lines.along(i)), static_cast<int32_t>(i)};
          });
      ShareOut(team, 1, [&](uint32_t) { static_cast<int64_t*>(buffers[1])[line] = best.index; });
    });
  }

  C2L_HOST_DEVICE bool Beats(T a, T b) const {
    return (is_max ? a > b : a < b) || (scalar::IsNaN(a) && !scalar::IsNaN(b));
  }

  C2L_HOST_DEVICE Candidate Winner(Candidate a, Candidate b) const {
    if (a.index < 0 || b.index < 0) return a.index < 0 ? b : a;
    if (Beats(a.value, b.value) || Beats(b.value, a.value)) return Beats(a.value, b.value) ? a : b;
    return (a.index > b.index) == last_of_equals ? a : b;
  }

  Lines lines;
  DType dtype;
  bool is_max;
  bool last_of_equals;
};

// Buffers: the input and the output, which may be the same.
struct Softmax {
  Geometry geometry() const { return lines.geometry(); }

  template <class Block>
  C2L_HOST_DEVICE void operator()(Block& block, const Buffers& buffers) const {
    lines.ForEach(block, [&](auto& team, uint32_t line) {
      const int32_t start = lines.start(line);
      const auto x = [&](uint32_t i) { return LoadFloat(dtype, buffers[0], start + lines.along(i)); };
      const float top = MaxOf(team, lines.length, x);
      // For the logarithm, the terms that are 1 are counted apart, so that the others are not lost beside one of them.
      const auto is_one = [&](float shifted) { return logarithm && shifted == 0; };
      const float sum = SumOf(team, lines.length, [&](uint32_t i) {
        const float shifted = x(i) - top;
        return is_one(shifted) ? 0.F : std::exp(shifted);
      });
      const float ones =
          logarithm ? SumOf(team, lines.length, [&](uint32_t i) { return is_one(x(i) - top) ? 1.F : 0.F; }) : 0;
      ShareOut(team, lines.length, [&](uint32_t i) {
        const float shifted = x(i) - top;
        StoreFloat(dtype, buffers[1], start + lines.along(i),
                   logarithm ? shifted - std::log1p(ones - 1 + sum) : std::exp(shifted) / sum);
      });
    });
  }

  Lines lines;
  DType dtype;
  bool logarithm;
};

// Layer, RMS, group and instance normalisation of contiguous lines. The variance is taken about the mean, in a second
// pass that also corrects the mean's rounding.
struct Normalize {
  enum Buffer : uint8_t { kX, kScale, kBias, kY, kMean, kInverseDeviation };  // kBias and the last two may be null.

  Geometry geometry() const { return lines.geometry(); }

  template <class Block>
  C2L_HOST_DEVICE void operator()(Block& block, const Buffers& buffers) const {
    lines.ForEach(block, [&](auto& team, uint32_t line) {
      const uint32_t start = line * lines.length;
      const auto n = static_cast<float>(lines.length);
      const auto x = [&](uint32_t i) { return LoadFloat(dtype, buffers[kX], start + i); };
      const float origin = centres ? SumOf(team, lines.length, x) / n : 0;
      const Moments moments = Fold(team, lines.length, Moments{0, 0}, Moments::Add(), [&](uint32_t i) {
        const float deviation = x(i) - origin;
        return Moments{deviation, deviation * deviation};
      });
      const float shift = centres ? moments.sum / n : 0;
      const float factor = 1 / std::sqrt(scalar::Max()(moments.squares / n - shift * shift, 0.F) + epsilon);
      ShareOut(team, lines.length, [&](uint32_t i) {
        const float scale = LoadFloat(scale_type, buffers[kScale], scale_at(start + i));
        const float bias = buffers[kBias] != nullptr ? LoadFloat(bias_type, buffers[kBias], bias_at(start + i)) : 0;
        StoreFloat(dtype, buffers[kY], start + i, (x(i) - origin - shift) * factor * scale + bias);
        if (i > 0) return;
        if (buffers[kMean] != nullptr) StoreFloat(stash_type, buffers[kMean], line, origin + shift);
        if (buffers[kInverseDeviation] != nullptr) StoreFloat(stash_type, buffers[kInverseDeviation], line, factor);
      });
    });
  }

  struct Moments {
    struct Add {
      C2L_HOST_DEVICE Moments operator()(Moments a, Moments b) const { return {a.sum + b.sum, a.squares + b.squares}; }
    };

    float sum;
    float squares;
  };

  Lines lines;
  DType dtype;
  DType scale_type;
  DType bias_type;
  DType stash_type;
  bool centres;
  float epsilon;
  Indexer scale_at;
  Indexer bias_at;
};

// Normalisation with given statistics. Buffers: X, scale, bias, mean, variance and Y.
struct NormalizeChannels {
  Geometry geometry() const { return ElementGeometry(count); }

  template <class Block>
  C2L_HOST_DEVICE void operator()(Block& block, const Buffers& buffers) const {
    ForEachElement(block, count, [&](uint32_t i) {
      const auto get = [&](int input) { return LoadFloat(dtypes[input], buffers[input], i / pixels % channels); };
      const float centred = LoadFloat(dtypes[0], buffers[0], i) - get(3);
      StoreFloat(dtypes[0], buffers[5], i, centred * (get(1) / std::sqrt(get(4) + epsilon)) + get(2));
    });
  }

  uint32_t count;
  uint32_t channels;
  uint32_t pixels;
  float epsilon;
  DType dtypes[5] = {};
};

}  // namespace caffe2_lite::cuda

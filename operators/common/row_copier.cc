#include "operators/common/row_copier.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

#include "caffe2_lite/base/machine.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/base/types.h"
#include "operators/common/bytes.h"

namespace caffe2_lite {
namespace {

// Every processor has registers of this many bytes.
constexpr int64_t kChunk = 16;
// Beyond this, memcpy's wider registers pay for the call.
constexpr int64_t kLongestInline = 128;

template <int64_t kBytes>
struct Exactly {
  void operator()(const void* from, void* to) const { std::memcpy(to, from, kBytes); }
};

// For up to twice kBytes: one copy at each end.
template <int64_t kBytes>
struct BothEnds {
  void operator()(const void* from, void* to) const {
    std::memcpy(to, from, kBytes);
    std::memcpy(AddBytes(to, bytes - kBytes), AddBytes(from, bytes - kBytes), kBytes);
  }

  int64_t bytes;
};

struct InChunks {
  void operator()(const void* from, void* to) const {
    const int64_t last = bytes - 2 * kChunk;
    for (int64_t i = 0; i < last; i += 2 * kChunk) std::memcpy(AddBytes(to, i), AddBytes(from, i), 2 * kChunk);
    std::memcpy(AddBytes(to, last), AddBytes(from, last), 2 * kChunk);
  }

  int64_t bytes;
};

// These take their operands by value, so that the compiler need not read them again after each store.
template <class Copy>
void CopyStrided(Copy copy, const void* from, int64_t from_step, void* to, int64_t to_step, int64_t count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) copy(AddBytes(from, i * from_step), AddBytes(to, i * to_step));
}

template <class Copy>
void CopyGathered(Copy copy, const void* from, const int64_t* offsets, int64_t width, void* to, int64_t bytes,
                  int64_t count) {
  // The processor overlaps the cache misses of short rows by itself, and follows a long row once it has begun.
  constexpr int64_t kLine = kAlignment;
  constexpr int64_t kRowsAhead = 4;
  const int64_t prefetched = std::min(bytes, 8 * kLine);
  int64_t i = 0;
  for (; bytes > kLine && i + kRowsAhead < count; ++i) {
    const void* const next = AddBytes(from, offsets[i + kRowsAhead] * width);
    for (int64_t line = 0; line < prefetched; line += kLine) __builtin_prefetch(AddBytes(next, line));
    copy(AddBytes(from, offsets[i] * width), AddBytes(to, i * bytes));
  }
#pragma GCC unroll 4
  for (; i < count; ++i) copy(AddBytes(from, offsets[i] * width), AddBytes(to, i * bytes));
}

template <class Copy>
void CopyListed(Copy copy, const void* from, const int64_t* from_offsets, void* to, const int64_t* to_offsets,
                int64_t width, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    copy(AddBytes(from, from_offsets[i] * width), AddBytes(to, to_offsets[i] * width));
}

template <class T>
void Fill(const T& value, T* to, int64_t count) {
  // Whole blocks have a fixed length, without which the compiler does not vectorise at -O2.
  constexpr int64_t kBlock = 16;
  const T copy = value;  // NOLINT(performance-unnecessary-copy-initialization): cannot alias `to`.
  if (count < kBlock) {
    std::fill_n(to, count, copy);
    return;
  }
  const auto fill_block = [&copy](T* block) {
#pragma GCC unroll 16
    for (int64_t i = 0; i < kBlock; ++i) block[i] = copy;
  };
  for (int64_t i = 0; i < count - kBlock; i += kBlock) fill_block(to + i);
  fill_block(to + count - kBlock);
}

// Inlining would lose the promises that let it be vectorised.
template <class T>
[[gnu::noinline]] void RepeatTwice(const T* __restrict from, int64_t count, T* __restrict to) {
  constexpr int64_t kBlock = CeilDiv(kChunk, sizeof(T));
  int64_t i = 0;
#pragma GCC unroll 2
  for (; i + kBlock <= count; i += kBlock) {
    for (int64_t j = 0; j < kBlock; ++j) to[2 * (i + j)] = to[2 * (i + j) + 1] = from[i + j];
  }
  for (; i < count; ++i) to[2 * i] = to[2 * i + 1] = from[i];
}

template <class T>
void Repeat(const void* source, int64_t count, int64_t times, void* target) {
  const auto* const from = static_cast<const T*>(source);
  auto* to = static_cast<T*>(target);
  if (times == 2) return RepeatTwice(from, count, to);
  int64_t i = 0;
  if constexpr (std::is_integral_v<T>) {
    // Whole chunks are written, and the next element overwrites what was too much.
    constexpr int64_t kBlock = kChunk / sizeof(T);
    const int64_t followed = count - CeilDiv(RoundUp(times, kBlock) - times, times);
    for (; i < followed; ++i, to += times) {
      std::array<T, kBlock> chunk;
      chunk.fill(from[i]);
#pragma GCC unroll 2
      for (int64_t j = 0; j < times; j += kBlock) std::memcpy(to + j, chunk.data(), kChunk);
    }
  }
  for (; i < count; ++i, to += times) Fill(from[i], to, times);
}

}  // namespace

RepeatFn SelectRepeat(DType dtype) {
  return DispatchByWidth(dtype, []<class T>() -> RepeatFn { return Repeat<T>; });
}

RowCopier::RowCopier(DType dtype, int64_t length) : dtype_(dtype), length_(length), width_(WidthOf(dtype)) {}

template <class Body>
void RowCopier::WithCopy(const Body& body) const {
  const int64_t bytes = length_ * width_;
  if (bytes == 0) return;
  if (dtype_ == DType::kString) {
    return body([length = length_](const void* from, void* to) { CopyElements(DType::kString, from, to, length); });
  }
  if (bytes > kLongestInline) return body([bytes](const void* from, void* to) { std::memcpy(to, from, bytes); });
  if (bytes > 2 * kChunk) return body(InChunks{bytes});
  if (bytes > kChunk) return body(BothEnds<kChunk>{bytes});
  switch (bytes) {
    case 1: return body(Exactly<1>());
    case 2: return body(Exactly<2>());
    case 3: return body(BothEnds<2>{bytes});
    case 4: return body(Exactly<4>());
    case 8: return body(Exactly<8>());
    case kChunk: return body(Exactly<kChunk>());
    default: return bytes < 8 ? body(BothEnds<4>{bytes}) : body(BothEnds<8>{bytes});
  }
}

void RowCopier::Strided(const void* from, int64_t from_stride, void* to, int64_t to_stride, int64_t count) const {
  if (to_stride == length_ && from_stride == length_) return CopyElements(dtype_, from, to, count * length_);
  if (to_stride == 1 && from_stride == 0 && length_ == 1) return FillElements(dtype_, from, to, count);
  WithCopy([&](auto copy) { CopyStrided(copy, from, from_stride * width_, to, to_stride * width_, count); });
}

void RowCopier::Gather(const void* from, const int64_t* offsets, void* to, int64_t count) const {
  WithCopy([&](auto copy) { CopyGathered(copy, from, offsets, width_, to, length_ * width_, count); });
}

void RowCopier::Move(const void* from, const int64_t* from_offsets, void* to, const int64_t* to_offsets,
                     int64_t count) const {
  WithCopy([&](auto copy) { CopyListed(copy, from, from_offsets, to, to_offsets, width_, count); });
}

void FillElements(DType dtype, const void* value, void* to, int64_t count) {
  DispatchByWidth(dtype, [&]<class T>() { Fill(*static_cast<const T*>(value), static_cast<T*>(to), count); });
}

}  // namespace caffe2_lite

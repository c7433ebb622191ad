// Pack and Unpack. Along an axis, each group of codes is the digits of one number, and these numbers are laid end to
// end as a stream of bits, from the lowest bit of the first word on.
#include <algorithm>
#include <bit>
#include <limits>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/grain.h"
#include "operators/common/operands.h"
#include "operators/common/type_argument.h"
#include "operators/common/work_meter.h"

namespace caffe2_lite {
namespace {

using WordTypes = TypeList<uint8_t, uint32_t>;

// The fewest codes that another thread takes.
constexpr int64_t kPart = 1 << 14;

struct Coding {
  explicit Coding(const Args& args) {
    C2L_CHECK(args.Has("bits") != args.Has("radix") && args.Has("radix") == args.Has("group_size"),
              "either \"bits\" or both \"radix\" and \"group_size\" must be given");
    const int64_t code_bits = args.Int("bits", 1);
    C2L_CHECK(code_bits >= 1 && code_bits <= 8, "bits is ", code_bits, " but must be from 1 to 8");
    const int64_t base = args.Int("radix", int64_t{1} << code_bits);
    C2L_CHECK(base >= 2 && base <= 256, "radix is ", base, " but must be from 2 to 256");
    radix = base;
    group = args.Int("group_size", 1);
    C2L_CHECK(group > 0, "group_size is ", group, " but must be positive");
    for (int64_t i = 0; i < group; ++i, numbers *= radix) {
      C2L_CHECK(numbers <= std::numeric_limits<int64_t>::max() / radix, "a group of ", group, " codes of radix ", radix,
                " does not fit int64");
    }
    bits = static_cast<int>(std::bit_width(numbers - 1));
  }

  int64_t WordsFor(int64_t codes, DType word) const {
    return CeilDiv(CheckedMul(CeilDiv(codes, group), bits), 8 * static_cast<int64_t>(DTypeSize(word)));
  }

  uint64_t radix;
  int64_t group;
  uint64_t numbers = 1;  // That a group can be.
  int bits;              // Of a group.
};

// Calls `visit(word, shift, done, count)` for each piece of the `bits` from `position` on that lies in one word.
template <class Word, class Visitor>
void ForEachPiece(int64_t position, int bits, const Visitor& visit) {
  constexpr int kWordBits = std::numeric_limits<Word>::digits;
  for (int done = 0; done < bits;) {
    const auto shift = static_cast<int>((position + done) % kWordBits);
    const int count = std::min(kWordBits - shift, bits - done);
    visit((position + done) / kWordBits, shift, done, count);
    done += count;
  }
}

// The lines of the codes and of the words along the axis.
struct Lines {
  // Calls `visit(first_code, first_word)` for each.
  template <class Visitor>
  void ForEach(int threads, const Visitor& visit) const {
    ParallelForRanges(threads, outer * stride, GrainFor(kPart, codes), [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        visit(line / stride * codes * stride + line % stride, line / stride * words * stride + line % stride);
      }
    });
  }

  int64_t outer;
  int64_t codes;
  int64_t words;
  int64_t stride;
};

template <class Word>
void PackLine(const Coding& coding, const Lines& lines, const uint8_t* codes, Word* words) {
  for (int64_t i = 0; i < lines.words; ++i) words[i * lines.stride] = 0;
  WorkMeter meter;
  for (int64_t first = 0, index = 0; first < lines.codes; first += coding.group, ++index) {
    meter.Add(coding.group);
    uint64_t number = 0;
    for (int64_t i = std::min(first + coding.group, lines.codes) - 1; i >= first; --i) {
      const uint64_t code = codes[i * lines.stride];
      C2L_CHECK(code < coding.radix, "X holds ", code, " but a code must be below ", coding.radix);
      number = number * coding.radix + code;
    }
    ForEachPiece<Word>(index * coding.bits, coding.bits, [&](int64_t word, int shift, int done, int /*count*/) {
      words[word * lines.stride] |= static_cast<Word>(number >> done << shift);
    });
  }
}

template <class Word>
void UnpackLine(const Coding& coding, const Lines& lines, const Word* words, uint8_t* codes) {
  WorkMeter meter;
  for (int64_t first = 0, index = 0; first < lines.codes; first += coding.group, ++index) {
    meter.Add(coding.group);
    uint64_t number = 0;
    ForEachPiece<Word>(index * coding.bits, coding.bits, [&](int64_t word, int shift, int done, int count) {
      number |= (uint64_t{words[word * lines.stride]} >> shift & ((uint64_t{1} << count) - 1)) << done;
    });
    C2L_CHECK(number < coding.numbers, "X holds the group ", number, " but a group must be below ", coding.numbers);
    for (int64_t i = first; i < std::min(first + coding.group, lines.codes); ++i, number /= coding.radix) {
      codes[i * lines.stride] = static_cast<uint8_t>(number % coding.radix);
    }
  }
}

Shape WithLength(Shape shape, int64_t axis, int64_t length) {
  shape[NormalizeAxis(axis, std::ssize(shape))] = length;
  return shape;
}

class Pack final : public Operator {
 public:
  explicit Pack(const Args& args)
      : coding_(args),
        axis_(args.Int("axis", -1)),
        word_(TypeArgument(args, "output_type", WordTypes::kSet).value_or(DType::kUInt8)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const Shape& shape = ctx.Input(0, {DType::kUInt8}).shape;
    const AxisSplit split = SplitAtAxis(shape, axis_);
    const Lines lines = {split.outer, split.length, coding_.WordsFor(split.length, word_), split.inner};
    ctx.SetOutput(0, word_, WithLength(shape, axis_, lines.words));
    return WordTypes::Dispatch(word_, [&]<class Word>() -> Kernel {
      return [this, lines](const RunContext& run) {
        lines.ForEach(run.threads, [&](int64_t code, int64_t word) {
          PackLine(coding_, lines, run.In<uint8_t>(0) + code, run.Out<Word>(0) + word);
        });
      };
    });
  }

  DType Type(const Node& /*node*/, size_t /*output*/) const { return word_; }

  void Sizes(SizeContext& ctx) const {
    const std::optional<int64_t> codes = ctx.Input(0).dim(axis_).size();
    ctx.SetShape(0, ctx.ShapeWith(0, axis_, codes ? coding_.WordsFor(*codes, word_) : Dim()));
  }

 private:
  Coding coding_;
  int64_t axis_;
  DType word_;
};

class Unpack final : public Operator {
 public:
  explicit Unpack(const Args& args) : coding_(args), axis_(args.Int("axis", -1)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, WordTypes::kSet);
    const AxisSplit split = SplitAtAxis(x.shape, axis_);
    const int64_t count = ScalarInt(ctx, 1);
    C2L_CHECK(count >= 0, "count is ", count, " but must not be negative");
    const Lines lines = {split.outer, count, coding_.WordsFor(count, x.dtype), split.inner};
    C2L_CHECK(split.length == lines.words, "X has ", split.length, " words along axis ", axis_, " but ", count,
              " codes take ", lines.words);
    ctx.SetOutput(0, DType::kUInt8, WithLength(x.shape, axis_, count));
    return WordTypes::Dispatch(x.dtype, [&]<class Word>() -> Kernel {
      return [this, lines](const RunContext& run) {
        lines.ForEach(run.threads, [&](int64_t code, int64_t word) {
          UnpackLine(coding_, lines, run.In<Word>(0) + word, run.Out<uint8_t>(0) + code);
        });
      };
    });
  }

  void Sizes(SizeContext& ctx) const { ctx.SetShape(0, ctx.ShapeWith(0, axis_, ctx.Scalar(1))); }

 private:
  Coding coding_;
  int64_t axis_;
};

}  // namespace

void RegisterPack(Registry& registry) {
  registry.Add<Pack>("Pack").Types(TypeRuleOf<Pack>).Sizes(SizeRuleOf<Pack>).NeedsOpset(29);
  registry.Add<Unpack>("Unpack")
      .Inputs({"X", "count"})
      .ReadsValues({1})
      .Types(Gives(DType::kUInt8))
      .Sizes(SizeRuleOf<Unpack>)
      .NeedsOpset(29);
}

}  // namespace caffe2_lite

// Convolution, pooling, and the other operators on the two last axes of an image.
#include <algorithm>
#include <limits>
#include <utility>

#include "caffe2_lite/net/list_argument.h"
#include "operators/caffe2/rules.h"

namespace caffe2_lite::caffe2 {
namespace {

// The values of `legacy_pad`.
enum class Padding : uint8_t { kExplicit, kValid, kSame, kCaffePooling };

// An argument that has three spellings: "pad", "pad_t" and so on, and "pads". Empty if it is not given.
Shape ReadSizes(const Args& args, const std::string& name, std::string_view sides = "hw") {
  Shape list = args.Ints(name + 's');
  if (args.Has(name)) list.assign(sides.size(), args.Int(name));
  const auto is_given = [&](char side) { return args.Has(StrCat(name, '_', side)); };
  if (std::ranges::count_if(sides, is_given) == 0 || !list.empty()) return list;
  for (const char side : sides) list.push_back(args.Int(StrCat(name, '_', side)));
  return list;
}

class WindowSizes {
 public:
  explicit WindowSizes(const Lowering& op)
      : kernel_(ReadSizes(op.attributes(), "kernel")),
        strides_(ReadSizes(op.attributes(), "stride")),
        dilations_(ReadSizes(op.attributes(), "dilation")),
        pads_(ReadSizes(op.attributes(), "pad", "tlbr")) {
    const int64_t number = op.attributes().Int("legacy_pad", 0);
    C2L_CHECK(number >= 0 && number <= static_cast<int64_t>(Padding::kCaffePooling), "legacy_pad is ", number,
              " but must be from 0 to 3");
    padding_ = static_cast<Padding>(number);
    C2L_CHECK(!has_pads() || padding_ == Padding::kExplicit || padding_ == Padding::kCaffePooling, "legacy_pad is ",
              number, ", which takes no pads");
    for (const auto& [name, sizes] :
         {std::pair{"kernel", &kernel_}, {"stride", &strides_}, {"dilation", &dilations_}}) {
      C2L_CHECK(std::ranges::all_of(*sizes, [](int64_t size) { return size >= 0; }), "the ", name, " is ", *sizes,
                " but must not be negative");
    }
    // Caffe2's ONNX backend passed this on, and its operators ignored it.
    op.attributes().Choice("auto_pad", {"NOTSET"});
  }

  int rank() const { return 2 + static_cast<int>(kernel_.size()); }
  Padding padding() const { return padding_; }
  const Shape& pads() const { return pads_; }
  bool has_pads() const { return std::ranges::count(pads_, 0) != std::ssize(pads_); }
  bool is_dilated() const { return std::ranges::count(dilations_, 1) != std::ssize(dilations_); }
  bool has_strides() const { return std::ranges::count(strides_, 1) != std::ssize(strides_); }

  // Caffe's pooling rounds its size up, but begins no window in the padding. That is rounding down with this much more
  // padding at the end. Without padding a window may lie wholly outside, which `allow_empty` keeps.
  void PadForCaffe(bool allow_empty) {
    const size_t axes = kernel_.size();
    C2L_CHECK((pads_.empty() || pads_.size() == 2 * axes) && (strides_.empty() || strides_.size() == axes),
              "the pads and the strides must suit a kernel of ", axes, " axes");
    pads_.resize(2 * axes);
    for (size_t i = 0; i < axes; ++i) {
      const int64_t tail = CheckedAdd(pads_[i], strides_.empty() ? 0 : CheckedAdd(strides_[i], -1));
      pads_[axes + i] = allow_empty && pads_[i] == 0 ? tail : std::min(tail, CheckedAdd(kernel_[i], -1));
    }
  }

  // Takes out the padding of the axes on which a window could hold nothing else, as pads for all axes of an image.
  Shape TakeEmptyWindows() {
    const size_t axes = kernel_.size();
    Shape taken(2 * static_cast<size_t>(rank()));
    for (size_t i = 0; i < axes; ++i) {
      if (pads_[axes + i] >= kernel_[i]) taken[rank() + 2 + i] = std::exchange(pads_[axes + i], 0);
    }
    return taken;
  }

  // Where legacy_pad=2 leaves cells over, Caffe2's padding is negative, and so it skips half of them at the start.
  std::string CroppedInput(Lowering& op) const {
    std::string x = op.Input(0);
    for (size_t i = 0; padding_ == Padding::kSame && i < std::min(kernel_.size(), strides_.size()); ++i) {
      if (strides_[i] <= CheckedAdd(kernel_[i], 1)) continue;
      const std::string axis = op.Ints({static_cast<int64_t>(i) + (op.IsChannelsLast() ? 1 : 2)}, "axis");
      const std::string size = op.Compute("Gather", {op.Compute("Shape", {x}), axis});
      const std::string after_start = op.Compute("Mod", {op.Compute("Sub", {size, op.Int(1)}), op.Int(strides_[i])});
      const std::string spare =
          op.Compute("Max", {op.Compute("Sub", {after_start, op.Int(kernel_[i] - 1)}), op.Int(0)});
      x = op.Compute("Slice", {x, op.Compute("Div", {spare, op.Int(2)}), size, axis});
    }
    return x;
  }

  Args ToArgs() const {
    C2L_CHECK(!kernel_.empty(), "the size of the kernel is required");
    Args args = {{"kernel_shape", kernel_}};
    if (has_strides()) args.Set("strides", strides_);
    if (is_dilated()) args.Set("dilations", dilations_);
    if (has_pads()) args.Set("pads", pads_);
    if (padding_ == Padding::kSame) args.Set("auto_pad", "SAME_UPPER");
    return args;
  }

 private:
  Shape kernel_;
  Shape strides_;
  Shape dilations_;
  Shape pads_;
  Padding padding_;
};

// In NHWC order the weights have their second axis last too.
void FinishConvolution(Lowering& op, const std::string& type, const std::string& x, int rank, Args args) {
  if (op.attributes().Has("group")) args.Set("group", op.attributes().Int("group"));
  const std::string w = op.IsChannelsLast() ? ToChannelsFirst(op, op.Input(1), rank) : op.Input(1);
  FinishInOrder(op, type, {x, w, op.OptionalInput(2)}, std::move(args), rank);
}

// Whether an image might keep its size although its cells move. ONNX Runtime's Resize then copies it.
bool MayKeepSize(const Tensor* scales) {
  if (scales == nullptr || scales->dtype() != DType::kFloat32) return true;
  const std::span<const float> values = scales->values<float>();
  return std::ranges::all_of(values, [](float scale) { return scale >= 1 && scale < 2; }) &&
         std::ranges::any_of(values, [](float scale) { return scale != 1; });
}

// Resizes one axis. `scale` is a scalar.
std::string GatherNearest(Lowering& op, const std::string& x, int64_t axis, const std::string& scale) {
  const std::string size = op.Compute("Gather", {op.Compute("Shape", {x}), op.Int(axis, "axis")});
  const std::string count = op.CastTo(op.Compute("Mul", {op.CastTo(size, DType::kFloat32), scale}), DType::kInt64);
  const std::string cells = op.CastTo(op.Compute("Range", {op.Int(0), count, op.Int(1)}), DType::kFloat32);
  const std::string sources = op.CastTo(op.Compute("Div", {cells, scale}), DType::kInt64);
  return op.Compute("Gather", {x, op.Compute("Min", {sources, op.Compute("Sub", {size, op.Int(1)})})},
                    {{"axis", axis}});
}

}  // namespace

void LowerConv(Lowering& op) {
  WindowSizes window(op);
  C2L_CHECK(window.padding() != Padding::kCaffePooling || !window.is_dilated(), "legacy_pad=3 takes no dilation");
  if (window.padding() == Padding::kCaffePooling) window.PadForCaffe(/*allow_empty=*/true);
  FinishConvolution(op, "Conv", window.CroppedInput(op), window.rank(), window.ToArgs());
}

void LowerConvTranspose(Lowering& op) {
  const WindowSizes window(op);
  C2L_CHECK(window.padding() != Padding::kCaffePooling, "legacy_pad=3 is only for pooling");
  C2L_CHECK(!window.is_dilated(), "Caffe2 has no dilated ConvTranspose");
  op.Ignore({"no_bias"});  // For the gradient.
  Args args = window.ToArgs();
  args.Erase("auto_pad");  // Here both 1 and 2 mean no padding.
  if (const Shape extra = ReadSizes(op.attributes(), "adj"); !extra.empty()) args.Set("output_padding", extra);
  FinishConvolution(op, "ConvTranspose", op.Input(0), window.rank(), std::move(args));
}

void LowerPool(Lowering& op, const std::string& type) {
  const Args& given = op.attributes();
  WindowSizes window(op);
  C2L_CHECK(!window.is_dilated(), "Caffe2 has no dilated pooling");
  for (const char* name : {"ceil_mode", "storage_order"}) {
    C2L_CHECK(given.Int(name, 0) == 0, "the argument ", Quoted(name), " is ONNX's, and Caffe2 did not honour it");
  }
  const bool counts_padding = type == "AveragePool" && given.Bool("count_include_pad", false);
  const bool is_global = given.Bool("global_pooling", false);
  C2L_CHECK(!is_global || (!window.has_pads() && !window.has_strides()), "global_pooling takes no pads or strides");

  std::string x = window.CroppedInput(op);
  const std::optional<int> rank = is_global ? std::nullopt : std::optional(window.rank());
  if (op.IsChannelsLast()) x = ToChannelsFirst(op, x, rank);
  if (window.padding() == Padding::kCaffePooling && !is_global) {
    window.PadForCaffe(/*allow_empty=*/type == "MaxPool" || counts_padding);
    if (const Shape pads = window.TakeEmptyWindows(); std::ranges::max(pads) > 0) {
      const float nothing = counts_padding ? 0 : std::numeric_limits<float>::lowest();
      x = op.Compute("Pad", {x, op.Ints(pads, "pads"), op.ScalarLike(nothing, x)});
    }
  }
  Args args = is_global ? Args() : window.ToArgs();
  if (counts_padding && !is_global) args.Set("count_include_pad", 1);
  if (type == "LpPool") {
    const float p = given.Float("p", 2);
    C2L_CHECK(p >= 1 && p <= 1024 && p == static_cast<float>(static_cast<int>(p)), "p is ", p, " but must be whole");
    args.Set("p", static_cast<int64_t>(p));
  }
  const std::string pool = is_global ? "Global" + type : type;
  if (!op.IsChannelsLast()) return op.Finish(pool, {x}, std::move(args));
  op.Finish("Copy", {ToChannelsLast(op, op.Compute(pool, {x}, std::move(args)), rank)});
}

void LowerPadImage(Lowering& op) {
  const WindowSizes window(op);
  C2L_CHECK(window.padding() == Padding::kExplicit && !window.has_strides() && !window.is_dilated(),
            "it takes no legacy_pad, stride or dilation");
  const std::string x = op.Input(0);
  const Args& args = op.attributes();
  args.Choice("mode", {"constant", "reflect", "edge"});
  const std::string mode = args.String("mode", "constant");
  const float value = args.Float("value", 0);
  const Shape pads = window.pads().empty() ? Shape(4) : window.pads();
  C2L_CHECK(pads.size() == 4, "pads is ", pads, " but must have 4 values");
  const Shape all = op.IsChannelsLast() ? Shape{0, pads[0], pads[1], 0, 0, pads[2], pads[3], 0}
                                        : Shape{0, 0, pads[0], pads[1], 0, 0, pads[2], pads[3]};
  op.Finish("Pad", {x, op.Ints(all, "pads"), value != 0 && mode == "constant" ? op.ScalarLike(value, x) : ""},
            {{"mode", mode}});
}

// The scales are arguments, or else the second input has that of the height and then that of the width.
void LowerResizeNearest(Lowering& op) {
  const float height = op.attributes().Float("height_scale", 1);
  const float width = op.attributes().Float("width_scale", 1);
  const std::string given = op.OptionalInput(1);
  const std::string scales = given.empty()
                                 ? op.Constant(ListTensor<float>({1, 1, height, width}), "scales")
                                 : op.Compute("Concat", {op.Constant(ListTensor<float>({1, 1})), given}, {{"axis", 0}});
  // A feed can stand in for scales that are a weight.
  if (!given.empty() || MayKeepSize(op.facts().ValueOf(scales))) {
    std::string x = op.Input(0);
    for (const int64_t axis : {2, 3})
      x = GatherNearest(op, x, op.IsChannelsLast() ? axis - 1 : axis, op.Compute("Gather", {scales, op.Int(axis)}));
    return op.Finish("Copy", {x});
  }
  FinishInOrder(op, "Resize", {op.Input(0), "", scales},
                {{"mode", "nearest"}, {"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}}, 4);
}

}  // namespace caffe2_lite::caffe2

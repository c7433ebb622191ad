#include "operators/nn/window.h"

#include <algorithm>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/small_buffer.h"
#include "operators/common/work_meter.h"

namespace caffe2_lite {
namespace {

// With this bound on the arguments, and a tensor's on its sizes, positions cannot overflow.
constexpr int64_t kMaxArgument = int64_t{1} << 30;

Shape ReadList(const Args& args, std::string_view name, int64_t least) {
  Shape values = args.Ints(name);
  C2L_CHECK(std::ranges::all_of(values, [=](int64_t v) { return v >= least && v <= kMaxArgument; }), name, " is ",
            values, " but each must be from ", least, " to ", kMaxArgument);
  return values;
}

void CheckLength(std::string_view name, ShapeView values, size_t needed) {
  C2L_CHECK(values.empty() || values.size() == needed, name, " is ", values, " but the input needs ", needed,
            " values");
}

int64_t Extent(const WindowAxis& axis) { return CheckedAdd(CheckedMul(axis.kernel - 1, axis.dilation), 1); }

// The i in [0, count) for which start + i * step is in [0, size).
WindowAxis::Range StepsInside(int64_t start, int64_t step, int64_t count, int64_t size) {
  const int64_t begin = std::min(count, start < 0 ? CeilDiv(-start, step) : 0);
  return {begin, std::clamp(start < size ? CeilDiv(size - start, step) : 0, begin, count)};
}

void VisitRuns(std::span<const WindowAxis> axes, int64_t taps, int64_t tap, Window::Run run,
               FunctionRef<void(const Window::Run&)> visit) {
  const WindowAxis& axis = axes.front();
  taps /= axis.kernel;
  const WindowAxis::Range outputs = axis.OutputsInside(tap / taps);
  for (int64_t out = outputs.begin; out < outputs.end; ++out) {
    const Window::Run inner = {run.tap, run.output * axis.output + out,
                               run.input * axis.input + axis.Position(out, tap / taps), outputs.size()};
    if (axes.size() == 1) return visit(inner);
    VisitRuns(axes.subspan(1), taps, tap % taps, inner, visit);
  }
}

// The runs of `part` of one line of outputs. `outer` has the position of the line's first output, and the tap and the
// input along the axes before these. The line is number `line` of the `lines` that these axes have.
void VisitLine(std::span<const WindowAxis> axes, int64_t lines, int64_t line, WindowAxis::Range part, Window::Run outer,
               FunctionRef<void(const Window::Run&)> visit) {
  const WindowAxis& axis = axes.front();
  if (axes.size() == 1) {
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      const WindowAxis::Range inside =
          StepsInside(axis.Position(part.begin, tap), axis.stride, part.size(), axis.input);
      const int64_t first = part.begin + inside.begin;
      if (inside.size() == 0) continue;
      visit({outer.tap * axis.kernel + tap, outer.output + first, outer.input * axis.input + axis.Position(first, tap),
             inside.size()});
    }
    return;
  }
  lines /= axis.output;
  const int64_t out = line / lines;
  const WindowAxis::Range taps = axis.TapsInside(out);
  for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
    VisitLine(axes.subspan(1), lines, line % lines, part,
              {outer.tap * axis.kernel + tap, outer.output, outer.input * axis.input + axis.Position(out, tap), 0},
              visit);
  }
}

void VisitInputs(std::span<const WindowAxis> axes, int64_t outputs, int64_t output, int64_t input, WorkMeter& meter,
                 FunctionRef<void(int64_t, int64_t)> visit) {
  const WindowAxis& axis = axes.front();
  outputs /= axis.output;
  const WindowAxis::Range taps = axis.TapsInside(output / outputs);
  for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
    const int64_t position = input * axis.input + axis.Position(output / outputs, tap);
    if (axes.size() == 1) {
      return meter.InPieces(taps.size(),
                            [&](int64_t begin, int64_t end) { visit(position + begin * axis.dilation, end - begin); });
    }
    VisitInputs(axes.subspan(1), outputs, output % outputs, position, meter, visit);
  }
}

int64_t ProductOf(const std::vector<WindowAxis>& axes, int64_t WindowAxis::* field) {
  int64_t product = 1;
  for (const WindowAxis& axis : axes) product *= axis.*field;
  return product;
}

}  // namespace

WindowAxis::Range WindowAxis::TapsInside(int64_t out) const {
  return StepsInside(Position(out, 0), dilation, kernel, input);
}

int64_t WindowAxis::PaddedTaps(int64_t out) const {
  return StepsInside(out * stride, dilation, kernel, pad_begin + input + pad_end).size();
}

WindowAxis::Range WindowAxis::OutputsInside(int64_t tap) const {
  return StepsInside(Position(0, tap), stride, output, input);
}

Shape Window::Dims(int64_t WindowAxis::* field) const {
  Shape dims;
  for (const WindowAxis& axis : axes) dims.push_back(axis.*field);
  return dims;
}

int64_t Window::Count(int64_t WindowAxis::* field) const {
  SmallBuffer<int64_t> dims(axes.size());
  std::ranges::transform(axes, dims.data(), field);
  return NumElements(dims.span());
}

bool Window::IsPointwise() const {
  return std::ranges::all_of(axes, [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.output == axis.input;
  });
}

bool Window::ReadsPadding() const {
  return std::ranges::any_of(axes, [](const WindowAxis& axis) {
    return axis.pad_begin > 0 || axis.Position(axis.output - 1, axis.kernel - 1) >= axis.input;
  });
}

void Window::ForEachRun(FunctionRef<void(const Run&)> visit) const {
  const int64_t taps = ProductOf(axes, &WindowAxis::kernel);
  WorkMeter meter;
  const auto counted = [&](const Run& run) {
    visit(run);
    meter.Add(run.count);
  };
  for (int64_t tap = 0; tap < taps; ++tap) VisitRuns(axes, taps, tap, {tap, 0, 0, 0}, counted);
}

void Window::ForEachRun(WindowAxis::Range outputs, FunctionRef<void(const Run&)> visit) const {
  if (outputs.size() == 0) return;
  const int64_t length = axes.back().output;
  const int64_t lines = ProductOf(axes, &WindowAxis::output) / length;
  for (int64_t line = outputs.begin / length; line * length < outputs.end; ++line) {
    const int64_t start = line * length;
    const WindowAxis::Range part = {std::max<int64_t>(outputs.begin - start, 0), std::min(outputs.end - start, length)};
    VisitLine(axes, lines, line, part, {0, start - outputs.begin, 0, 0}, visit);
  }
}

void Window::ForEachInput(int64_t output, WorkMeter& meter, FunctionRef<void(int64_t, int64_t)> visit) const {
  meter.Add();
  // The other axes of an empty input may be too long to walk.
  if (std::ranges::count(axes, 0, &WindowAxis::input) > 0) return;
  VisitInputs(axes, ProductOf(axes, &WindowAxis::output), output, 0, meter, visit);
}

WindowArgs::WindowArgs(const Args& args)
    : kernel_shape_(ReadList(args, "kernel_shape", 1)),
      strides_(ReadList(args, "strides", 1)),
      dilations_(ReadList(args, "dilations", 1)),
      pads_(ReadList(args, "pads", 0)),
      auto_pad_(args.String("auto_pad", "").empty()
                    ? AutoPad::kNotSet
                    : static_cast<AutoPad>(args.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}))) {
  C2L_CHECK(auto_pad_ == AutoPad::kNotSet || std::ranges::count(pads_, 0) == std::ssize(pads_), "pads is ", pads_,
            " but auto_pad is set too");
}

Window WindowArgs::Start(size_t rank, ShapeView kernel) const {
  C2L_CHECK(kernel.size() == rank, "the kernel has shape ", kernel, " but the input has ", rank, " spatial axes");
  C2L_CHECK(std::ranges::count(kernel, 0) == 0, "the kernel has the empty shape ", kernel);
  C2L_CHECK(kernel_shape_.empty() || std::ranges::equal(kernel_shape_, kernel), "kernel_shape is ", kernel_shape_,
            " but W's kernel has shape ", kernel);
  CheckLength("strides", strides_, rank);
  CheckLength("dilations", dilations_, rank);
  CheckLength("pads", pads_, 2 * rank);
  Window window;
  for (size_t i = 0; i < rank; ++i) {
    window.axes.push_back({0, 0, kernel[i], strides_.empty() ? 1 : strides_[i], dilations_.empty() ? 1 : dilations_[i],
                           pads_.empty() ? 0 : pads_[i], pads_.empty() ? 0 : pads_[rank + i]});
  }
  return window;
}

// A negative total, from a transposed convolution that is asked for more than it covers, extends the end.
void WindowArgs::SplitPadding(int64_t total, WindowAxis& axis) const {
  axis.pad_begin = total < 0 ? 0 : auto_pad_ == AutoPad::kSameUpper ? total / 2 : total - total / 2;
  axis.pad_end = total - axis.pad_begin;
}

Window WindowArgs::Slide(ShapeView input, ShapeView kernel, bool ceil_mode) const {
  return Slide(input, kernel, ceil_mode, /*may_exceed=*/false);
}

bool WindowArgs::strides_or_pads() const {
  return std::ranges::count(strides_, 1) < std::ssize(strides_) || std::ranges::count(pads_, 0) < std::ssize(pads_);
}

Window WindowArgs::SlidePool(ShapeView input, bool ceil_mode) const {
  return Slide(input, kernel_shape_, ceil_mode, /*may_exceed=*/true);
}

Window WindowArgs::Slide(ShapeView input, ShapeView kernel, bool ceil_mode, bool may_exceed) const {
  Window window = Start(input.size(), kernel);
  for (size_t i = 0; i < input.size(); ++i) {
    WindowAxis& axis = window.axes[i];
    axis.input = input[i];
    if (pads_to_same()) {
      axis.output = CeilDiv(axis.input, axis.stride);
      SplitPadding(std::max<int64_t>(0, CheckedAdd((axis.output - 1) * axis.stride - axis.input, Extent(axis))), axis);
      continue;
    }
    const int64_t padded = CheckedAdd(axis.input, axis.pad_begin + axis.pad_end);
    const bool overhangs = ceil_mode && auto_pad_ == AutoPad::kNotSet;
    const int64_t travel = padded - Extent(axis);
    // Division rounds a negative travel up, whatever the mode.
    axis.output = (overhangs && travel > 0 ? CeilDiv(travel, axis.stride) : travel / axis.stride) + 1;
    C2L_CHECK(travel >= 0 || (may_exceed && axis.input > 0 && axis.output >= 0) || (overhangs && axis.output > 0),
              "the window spans ", Extent(axis), " along spatial axis ", i, " but the padded input only ", padded);
    if (overhangs && axis.output > 0 && axis.Position(axis.output - 1, 0) >= axis.input) --axis.output;
  }
  return window;
}

Window WindowArgs::Unslide(ShapeView input, ShapeView kernel, ShapeView output_padding, ShapeView output_shape) const {
  Window window = Start(input.size(), kernel);
  CheckLength("output_padding", output_padding, input.size());
  CheckLength("output_shape", output_shape, input.size());
  for (size_t i = 0; i < input.size(); ++i) {
    WindowAxis& axis = window.axes[i];
    const int64_t extra = output_padding.empty() ? 0 : output_padding[i];
    C2L_CHECK(extra >= 0 && extra < std::max(axis.stride, axis.dilation), "output_padding is ", output_padding,
              " but each must be below its stride or its dilation");
    axis.output = input[i];
    const int64_t covered = CheckedAdd(CheckedMul(axis.output - 1, axis.stride), CheckedAdd(Extent(axis), extra));
    axis.input = !output_shape.empty() ? output_shape[i]
                 : pads_to_same()      ? CheckedMul(axis.output, axis.stride)
                                       : covered - axis.pad_begin - axis.pad_end;
    C2L_CHECK(axis.input >= 0, "the output would have size ", axis.input, " along spatial axis ", i);
    if (!output_shape.empty() || pads_to_same()) SplitPadding(covered - axis.input, axis);
  }
  return window;
}

Image Image::Of(ShapeView shape, Layout layout) {
  C2L_CHECK(shape.size() >= 3, "X has shape ", shape, " but needs a batch, a channel and a spatial axis");
  if (layout == Layout::kChannelsFirst) return {shape[0], shape[1], {shape.begin() + 2, shape.end()}};
  return {shape[0], shape.back(), {shape.begin() + 1, shape.end() - 1}};
}

Shape Image::ToShape(Layout layout) const {
  Shape shape = spatial;
  shape.insert(layout == Layout::kChannelsFirst ? shape.begin() : shape.end(), channels);
  shape.insert(shape.begin(), batch);
  return shape;
}

}  // namespace caffe2_lite

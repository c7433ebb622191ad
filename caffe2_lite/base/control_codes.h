// Text from a model or a file, made safe for a terminal.
#pragma once

#include <string>
#include <string_view>

namespace caffe2_lite {

// Spells out what a terminal would obey rather than show: \xNN for a C0 code or a byte that is not UTF-8, and \uNNNN
// for DEL, a C1 code, a line separator or a bidirectional control. The ASCII characters in `kept` stay as they are.
// JSON holds only the second kind, so it keeps its meaning.
std::string EscapeControlCodes(std::string_view text, std::string_view kept = {});

}  // namespace caffe2_lite

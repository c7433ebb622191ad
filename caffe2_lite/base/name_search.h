// Finding names by a pattern, or by a misspelling.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace caffe2_lite {

// In a glob, "*" stands for any text, slashes included, "?" for any character, and "[0-3]" for one of those listed.
bool IsGlob(std::string_view text);

// Those of `names` that the patterns stand for, each once, in the patterns' order. One of the names is never taken for
// a glob. Throws "there is no `noun` ..." for a pattern that stands for none.
std::vector<std::string> ResolveNames(std::span<const std::string> patterns, std::span<const std::string> names,
                                      std::string_view noun);

// The same, but a pattern may stand for none.
std::vector<std::string> MatchingNames(std::span<const std::string> patterns, std::span<const std::string> names);

// The end of a message about a name that does not exist: a line with the few candidates most like it. Empty if none is.
std::string Suggestions(std::string_view name, std::span<const std::string> candidates);

}  // namespace caffe2_lite

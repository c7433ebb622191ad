#include "caffe2_lite/base/name_search.h"

#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <tuple>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/base/name_table.h"

namespace caffe2_lite {
namespace {

constexpr size_t kMostSuggestions = 3;
// Bounds the time that a search takes.
constexpr size_t kLongestName = 200;

// The fewest edits that turn `name` into some part of `text`, in either case. Exporters wrap the names that people know
// in long paths, so what stands around that part is free.
size_t EditsToFind(std::string_view name, std::string_view text) {
  std::vector<size_t> edits(name.size() + 1);
  std::iota(edits.begin(), edits.end(), 0);
  size_t fewest = name.size();
  for (const unsigned char c : text) {
    size_t diagonal = 0;
    for (size_t i = 1; i <= name.size(); ++i) {
      const bool differs = std::tolower(c) != std::tolower(static_cast<unsigned char>(name[i - 1]));
      diagonal = std::exchange(edits[i], std::min({diagonal + (differs ? 1 : 0), edits[i] + 1, edits[i - 1] + 1}));
    }
    fewest = std::min(fewest, edits.back());
  }
  return fewest;
}

std::vector<std::string> Match(std::span<const std::string> patterns, std::span<const std::string> names,
                               FunctionRef<void(const std::string&)> on_no_match) {
  NameSet all;
  for (const std::string& name : names) all.Insert(name);
  NameSet found;
  for (const std::string& pattern : patterns) {
    bool has_match = !pattern.empty() && all.Contains(pattern);
    if (has_match) {
      found.Insert(pattern);
    } else if (IsGlob(pattern)) {
      for (const std::string& name : names) {
        if (name.empty() || fnmatch(pattern.c_str(), name.c_str(), FNM_NOESCAPE) != 0) continue;
        found.Insert(name);
        has_match = true;
      }
    }
    if (!has_match) on_no_match(pattern);
  }
  return found.ToList();
}

}  // namespace

bool IsGlob(std::string_view text) { return text.find_first_of("*?[") != std::string_view::npos; }

std::vector<std::string> ResolveNames(std::span<const std::string> patterns, std::span<const std::string> names,
                                      std::string_view noun) {
  return Match(patterns, names, [&](const std::string& pattern) {
    Fail("there is no ", noun, IsGlob(pattern) ? " like " : " ", Quoted(pattern), Suggestions(pattern, names));
  });
}

std::vector<std::string> MatchingNames(std::span<const std::string> patterns, std::span<const std::string> names) {
  return Match(patterns, names, [](const std::string& /*pattern*/) {});
}

std::string Suggestions(std::string_view name, std::span<const std::string> candidates) {
  name = name.substr(0, kLongestName);
  std::vector<std::tuple<size_t, size_t, size_t>> near;  // Edits, difference in length, and position.
  for (size_t i = 0; i < candidates.size(); ++i) {
    const size_t edits = EditsToFind(name, candidates[i]);
    const auto [shorter, longer] = std::minmax({name.size(), candidates[i].size()});
    if (!name.empty() && 2 * edits <= name.size()) near.emplace_back(edits, longer - shorter, i);
  }
  std::ranges::sort(near);
  std::vector<std::string> names;
  for (const auto& [edits, difference, position] : near) {
    const std::string quoted = Quoted(candidates[position]);
    if (names.size() < kMostSuggestions && std::ranges::count(names, quoted) == 0) names.push_back(quoted);
  }
  return names.empty() ? "" : StrCat("\n  Did you mean ", Join(names, " or "), '?');
}

}  // namespace caffe2_lite

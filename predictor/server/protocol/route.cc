#include "predictor/server/protocol/route.h"

#include <algorithm>
#include <charconv>

#include "predictor/server/http/message.h"

namespace caffe2_lite::server {
namespace {

struct Pattern {
  std::string_view path;  // The first * is a model's name, and the second a version.
  Endpoint endpoint;
  bool is_post = false;
};

constexpr Pattern kPatterns[] = {
    {"/v2/models/*/infer", Endpoint::kInfer, true},
    {"/v2/models/*/versions/*/infer", Endpoint::kInfer, true},
    {"/v2/health/live", Endpoint::kLive},
    {"/v2/health/ready", Endpoint::kReady},
    {"/v2", Endpoint::kServerMetadata},
    {"/metrics", Endpoint::kMetrics},
    {"/v2/models/stats", Endpoint::kAllStatistics},
    {"/v2/models/*", Endpoint::kModelMetadata},
    {"/v2/models/*/versions/*", Endpoint::kModelMetadata},
    {"/v2/models/*/ready", Endpoint::kModelReady},
    {"/v2/models/*/versions/*/ready", Endpoint::kModelReady},
    {"/v2/models/*/config", Endpoint::kConfig},
    {"/v2/models/*/versions/*/config", Endpoint::kConfig},
    {"/v2/models/*/stats", Endpoint::kStatistics},
    {"/v2/models/*/versions/*/stats", Endpoint::kStatistics},
    {"/v2/repository/index", Endpoint::kIndex, true},
    {"/v2/repository/models/*/load", Endpoint::kLoad, true},
    {"/v2/repository/models/*/unload", Endpoint::kUnload, true},
};

std::string Unescape(std::string_view segment) {
  std::string text;
  for (size_t i = 0; i < segment.size(); ++i) {
    auto byte = static_cast<unsigned char>(segment[i]);
    if (byte == '%') {
      const std::string_view digits = segment.substr(i + 1, 2);
      C2L_CHECK(std::from_chars(digits.begin(), digits.end(), byte, 16).ptr - digits.begin() == 2,
                "the URL has a % without two hexadecimal digits");
      i += 2;
    }
    text += static_cast<char>(byte);
  }
  return text;
}

std::optional<Route> Match(const Pattern& pattern, std::string_view path) {
  Route route = {pattern.endpoint};
  for (const char expected : pattern.path) {
    if (path.empty() || (expected != '*' ? path[0] != expected : path[0] == '/')) return {};
    const std::string_view piece = path.substr(0, expected == '*' ? path.find('/') : 1);
    if (expected == '*') (route.model.empty() ? route.model : route.version.emplace()) = Unescape(piece);
    path.remove_prefix(piece.size());
  }
  return path.empty() || path == "/" ? std::optional(route) : std::nullopt;
}

}  // namespace

Route FindRoute(std::string_view method, std::string_view target) {
  const std::string_view path = target.substr(0, target.find('?'));
  for (const Pattern& pattern : kPatterns) {
    std::optional<Route> route = Match(pattern, path);
    if (!route) continue;
    if (pattern.is_post ? method == "POST" : method == "GET" || method == "HEAD") return *std::move(route);
    throw Refusal(Status::kMethodNotAllowed, "the method must be ", pattern.is_post ? "POST" : "GET");
  }
  throw Refusal(Status::kNotFound, "there is no endpoint ", Quoted(path));
}

}  // namespace caffe2_lite::server

#include "operators/caffe2/links.h"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <utility>

#include "caffe2_lite/net.pb.h"
#include "caffe2_lite/net/net_proto.h"

namespace caffe2_lite::caffe2 {
namespace {

void CheckLengths(std::string_view names, size_t first, size_t second, size_t third) {
  C2L_CHECK(first == second && second == third, names, " must be equally long");
}

// In Caffe2 a step that writes a blob of the net around it changes that blob. Here what it writes stays inside.
void CheckWritesAreLocal(const Lowering& op, const Net& step, const std::vector<std::string>& links) {
  const std::vector<std::string> read_first = FreeNames({.name = step.name, .ops = step.ops});
  const NameSet read_later = op.NamesReadLater();
  for (const std::string& name : WrittenNames(step)) {
    const bool is_carried = std::ranges::count(read_first, name) > 0 && std::ranges::count(links, name) == 0;
    C2L_CHECK(!is_carried && !read_later.Contains(name), ErrorCode::kUnsupported, "the step net writes the outer blob ",
              Quoted(name), ", which ", is_carried ? "the next step" : "the net after it",
              " reads; that is not supported");
  }
}

}  // namespace

// Early releases stored it as text.
Net StepNet(const Args& args) {
  const auto* text = std::get_if<std::string>(args.Find("step_net"));
  if (text == nullptr) return *args.GetNet("step_net");
  constexpr int kMaxDepth = 16;
  google::protobuf::TextFormat::Parser parser;
  parser.SetRecursionLimit(kMaxDepth);
  NetDef def;
  C2L_CHECK(parser.ParseFromString(*text, &def), "the text in \"step_net\" is no NetDef");
  return FromProto(def);
}

Links::Links(Lowering& op) : step(StepNet(op.attributes())), timestep(op.attributes().String("timestep", "timestep")) {
  const Args& args = op.attributes();
  const std::vector<std::string> buffers = args.Strings("recurrent_states");
  const std::vector<int64_t> ids = args.Ints("initial_recurrent_state_ids");
  CheckLengths("recurrent_states and initial_recurrent_state_ids", buffers.size(), ids.size(), ids.size());
  for (size_t i = 0; i < buffers.size(); ++i) states.push_back({buffers[i], op.Input(ids[i]), "", ""});

  const std::vector<std::string> inside = args.Strings("link_internal");
  const std::vector<std::string> outside = args.Strings("link_external");
  const std::vector<int64_t> offsets = args.Ints("link_offset");
  CheckLengths("link_internal, link_external and link_offset", inside.size(), outside.size(), offsets.size());
  const std::vector<int64_t> windows = args.Ints("link_window");
  C2L_CHECK(std::ranges::count(windows, 1) == std::ssize(windows), ErrorCode::kUnsupported,
            "a link_window other than 1 is not supported");
  const std::vector<std::string> written = WrittenNames(step);
  for (size_t i = 0; i < inside.size(); ++i) {
    const auto state = std::ranges::find(states, outside[i], &State::buffer);
    const bool is_written = std::ranges::count(written, inside[i]) > 0;
    C2L_CHECK(offsets[i] == (is_written ? 1 : 0) && (state != states.end() || !is_written), "the link ",
              Quoted(inside[i]), " has offset ", offsets[i],
              ", but a step may only read row 0 of a sequence or a state, and write row 1 of a state");
    if (state == states.end()) {
      sequences.push_back({outside[i], inside[i]});
      continue;
    }
    std::string& link = is_written ? state->next : state->previous;
    C2L_CHECK(link.empty(), ErrorCode::kUnsupported, Quoted(link), " and ", Quoted(inside[i]),
              " are the same row, which is not supported");
    link = inside[i];
  }
  CheckWritesAreLocal(op, step, inside);
  for (State& state : states) {
    C2L_CHECK(!state.next.empty(), "the step net does not write the state ", Quoted(state.buffer));
    if (state.previous.empty()) state.previous = op.NewName("previous");
  }

  const std::vector<std::string> sources = args.Strings("alias_src");
  const std::vector<std::string> names = args.Strings("alias_dst");
  const std::vector<int64_t> rows = args.Ints("alias_offset");
  CheckLengths("alias_src, alias_dst and alias_offset", sources.size(), names.size(), rows.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    const size_t state = std::ranges::find(buffers, sources[i]) - buffers.begin();
    C2L_CHECK(state < states.size(), "the alias_src ", Quoted(sources[i]), " is no recurrent state");
    aliases.push_back({state, rows[i], names[i]});
  }
}

}  // namespace caffe2_lite::caffe2

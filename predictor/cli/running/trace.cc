#include "predictor/cli/running/trace.h"

#include "caffe2_lite/files/atomic_file.h"
#include "predictor/cli/common/json_text.h"

namespace caffe2_lite::cli {

void WriteTrace(const Profile& profile, std::span<const Interval> runs, const std::filesystem::path& path) {
  const auto microseconds = [](Profile::Clock::duration time) {
    return std::chrono::duration<double, std::micro>(time).count();
  };
  Json events = Json::array();
  const auto add = [&](const std::string& name, const std::string& category, const Interval& interval) {
    events.push_back({{"name", name},
                      {"cat", category},
                      {"ph", "X"},
                      {"ts", microseconds(interval.start - runs.front().start)},
                      {"dur", microseconds(interval.end - interval.start)},
                      {"pid", 1},
                      {"tid", 1}});
  };
  auto event = profile.events().begin();
  for (const Interval& run : runs) {
    if (event == profile.events().end() && &run != runs.data()) break;
    add("run", "run", run);
    for (; event != profile.events().end() && event->start < run.end; ++event) {
      const Profile::Entry& entry = profile.entries()[event->entry];
      add(entry.name, entry.type, {event->start, event->end});
    }
  }
  CreateFolder(path.parent_path());
  WriteFileAtomically(path, ToText({{"displayTimeUnit", "ns"}, {"traceEvents", std::move(events)}}));
}

}  // namespace caffe2_lite::cli

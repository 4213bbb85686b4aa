#include "telemetry/file.h"

#include <filesystem>
#include <fstream>
#include <sstream>

#include "support/catch.h"
#include "support/temporary_folder.h"
#include "unit/helpers.h"

namespace nccl_ucx::test {
namespace {

using telemetry::File;
using telemetry::jsonText;

telemetry::Origin processOn(const std::string& host, uint32_t pid) {
  return {host, pid, pid};
}

// Without the blanks that keep room ahead of the ending.
std::string traceAt(const std::string& path) {
  std::ostringstream stream;
  stream << std::ifstream(path).rdbuf();
  std::string text = stream.str();
  std::erase(text, ' ');
  return text;
}

// Reads a JSON string that is printable ASCII with \u00XX escapes, and fails the test on any other.
std::string unquoted(const std::string& json) {
  REQUIRE((json.size() >= 2 && json.front() == '"' && json.back() == '"'));
  std::string text;
  for (size_t at = 1; at + 1 < json.size(); ++at) {
    if (json.compare(at, 4, "\\u00") == 0) {
      text += static_cast<char>(std::stoi(json.substr(at + 4, 2), nullptr, 16));
      at += 5;
    } else {
      REQUIRE((json[at] >= ' ' && json[at] <= '~' && json[at] != '"' && json[at] != '\\'));
      text += json[at];
    }
  }
  return text;
}

}  // namespace

TEST_CASE("any bytes stay one JSON string", "[trace]") {
  CHECK(jsonText("") == R"("")");
  CHECK(jsonText("mlx5_0:1 %s") == R"("mlx5_0:1 %s")");
  CHECK(jsonText(std::string("\"\\\n\0\xff", 5)) == R"("\u0022\u005c\u000a\u0000\u00ff")");
  Dice dice(1);
  for (int round = 0; round < 200; ++round) {
    const std::string text = dice.bytes(dice.below(40));
    REQUIRE(unquoted(jsonText(text)) == text);
  }
}

TEST_CASE("a trace's name takes the short host name and the process id", "[trace]") {
  using Names = std::pair<const char*, const char*>;
  const Names names = GENERATE(Names{"job.%h.%p.json", "job.node7.42.json"}, Names{"%p%p%h", "4242node7"},
                               Names{"100%%", "100%"}, Names{"%%h%%%p", "%h%42"}, Names{"%s%n%", "%s%n%"},
                               Names{"a b", "a b"});
  CAPTURE(names.first);
  const TemporaryFolder folder;
  const File file(folder / names.first, processOn("node7.example.org", 42));
  CHECK(std::filesystem::exists(folder / names.second));
}

TEST_CASE("a trace is whole after every append, and this process continues its own", "[trace]") {
  const TemporaryFolder folder;
  const std::string path = folder / "trace.json";
  std::ofstream(path) << std::string(100000, '#');
  Dice dice(2);
  std::string expected =
      R"({"format":"nccl-ucx-trace","version":1,"host":"a\u0022b","pid":42,"process":"000000000000002a",)"
      R"("displayTimeUnit":"ns","traceEvents":[)"
      "\n"
      R"({"ph":"M","name":"process_name","pid":42,"tid":0,"args":{"name":"a\u0022b"}})";
  for (uint32_t opening = 1; opening <= 4; ++opening) {
    File file(path, processOn("a\"b", 42));
    CHECK(file.nextConnection() == opening);
    for (int round = 0; round < 10; ++round) {
      const std::string lines =
          round > 0 && dice.flip() ? "" : ",\n{\"name\":" + jsonText(dice.text("abc", 300)) + "}";
      file.append(lines);
      expected += lines;
      REQUIRE(traceAt(path) == expected + "\n]}\n");
    }
  }
}

TEST_CASE("a trace that was taken away starts afresh", "[trace]") {
  const TemporaryFolder folder;
  const std::string path = folder / "trace.json";
  File(path, processOn("node7", 42)).append(",\n{}");
  const std::string first = traceAt(path);
  REQUIRE(std::filesystem::remove(path));
  File(path, processOn("node7", 42)).append(",\n{}");
  CHECK(traceAt(path) == first);
}

TEST_CASE("a second process leaves a trace in use alone, and says where its own is", "[trace]") {
  const TemporaryFolder folder;
  const std::string path = folder / "trace.json";
  const LogTap log;
  File first(path, processOn("node7", 42));
  first.append(",\n{}");
  const std::string before = traceAt(path);
  File(path, processOn("node7", 43)).append(",\n{}");
  CHECK(traceAt(path) == before);
  CHECK_THAT(traceAt(path + ".node7.43"), containsText(R"("pid":43)"));
  CHECK_THAT(log.warnings, containsText("this one uses " + path + ".node7.43"));

  File second(path, processOn("node7", 43));
  File(path, {"node7", 43, 0xabc}).append(",\n{}");
  CHECK_THAT(traceAt(path + ".node7.43.abc"), containsText(R"("pid":43)"));
}

TEST_CASE("a process that connects to nothing leaves an earlier trace alone", "[trace]") {
  const TemporaryFolder folder;
  const std::string path = folder / "trace.json";
  File(path, processOn("node7", 42)).append(",\n{}");
  const std::string before = traceAt(path);
  File(path, processOn("node7", 43)).append({});
  CHECK(traceAt(path) == before);
}

TEST_CASE("a trace that cannot be created is refused by name", "[trace]") {
  const TemporaryFolder folder;
  const std::string path = folder / GENERATE("missing/trace.json", ".");
  CHECK_THAT(refusal(Status::InvalidUsage, [&] { const File file(path, processOn("node7", 42)); }),
             containsText("NCCL_NET_UCX_TRACE") && containsText(path));
}

}  // namespace nccl_ucx::test

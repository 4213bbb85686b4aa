#include "support/captured_log.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <sstream>

#include "support/expect.h"
#include "support/process.h"

namespace nccl_ucx::test {
namespace {

int logDescriptor = STDERR_FILENO;

}  // namespace

bool containsAll(std::string_view text, Parts parts) {
  return std::all_of(parts.begin(), parts.end(),
                     [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

void captureLogIn(int descriptor) {
  logDescriptor = descriptor;
}

// A record is "LEVEL FLAGS TEXT" and a null byte, appended in one write.
void captureLine(int level, unsigned long flags, const char* /*file*/, int /*line*/, const char* format,
                 ...) {
  std::array<char, 4096> record{};
  const int prefix = std::snprintf(record.data(), record.size(), "%d %lu ", level, flags);
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(record.data() + prefix, record.size() - prefix, format, arguments);
  va_end(arguments);
  EXPECT(write(logDescriptor, record.data(), std::string_view(record.data()).size() + 1) > 0);
}

std::vector<LogLine> readLog(int descriptor) {
  std::istringstream records(readFile("/proc/self/fd/" + std::to_string(descriptor)));
  std::vector<LogLine> lines;
  LogLine line;
  while (records >> line.level >> line.flags && std::getline(records.ignore(), line.text, '\0')) {
    lines.push_back(line);
  }
  return lines;
}

std::vector<LogLine> logged(int level, Parts parts) {
  std::vector<LogLine> lines = readLog(logDescriptor);
  std::erase_if(lines,
                [&](const LogLine& line) { return line.level != level || !containsAll(line.text, parts); });
  return lines;
}

}  // namespace nccl_ucx::test

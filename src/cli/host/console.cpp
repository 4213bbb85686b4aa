#include "cli/host/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <mutex>
#include <utility>

#include "base/clock.h"
#include "cli/host/json.h"

namespace nccl_ucx::cli::console {
namespace {

constexpr std::chrono::seconds kStatusInterval{5};

std::recursive_mutex mutex;
bool silent = false;
bool statusOnScreen = false;
Clock::time_point nextLoggedStatus;  // the first is due at once
std::vector<std::string> seenWarnings;
std::vector<std::string> seenErrors;

void write(std::FILE* stream, const std::string& line) {
  const std::lock_guard lock(mutex);
  clearStatus();
  std::fprintf(stream, "%s\n", printable(line).c_str());
  std::fflush(stream);
}

void complain(std::vector<std::string>& seen, const char* kind, const std::string& text) {
  const std::lock_guard lock(mutex);
  if (std::find(seen.begin(), seen.end(), text) != seen.end()) return;
  seen.push_back(text);
  write(stderr, std::string("nccl-ucx: ") + kind + ": " + text);
}

}  // namespace

std::string printable(std::string line) {
  // A terminal may take a byte that is not UTF-8 for a control.
  if (!std::ranges::all_of(line, isascii))
    line = Json::parse(Json(line).dump(-1, ' ', false, Json::error_handler_t::replace)).get<std::string>();
  for (size_t i = 0; i < line.size(); ++i) {
    const auto byte = static_cast<unsigned char>(line[i]);
    // U+0080 to U+009F are controls too.
    if (byte == 0xc2 && (line[i + 1] & 0xe0) == 0x80) line.replace(i, 2, "?");
    if (std::iscntrl(byte)) line[i] = std::isspace(byte) ? ' ' : '?';
  }
  return line;
}

void silence() {
  silent = true;
}

void print(const std::string& line) {
  if (!silent) write(stdout, line);
}

void note(const std::string& line) {
  write(stderr, "nccl-ucx: " + line);
}

void status(const std::string& line) {
  const std::lock_guard lock(mutex);
  winsize window{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0) {
    // A line that wraps could not be rewritten.
    const int width = window.ws_col > 0 ? window.ws_col : 80;
    std::fprintf(stderr, "\r%.*s\033[K", width - 1, printable(line).c_str());
    statusOnScreen = true;
  } else if (Clock::now() >= nextLoggedStatus) {
    note(line);
    nextLoggedStatus = Clock::now() + kStatusInterval;
  }
}

void clearStatus() {
  const std::lock_guard lock(mutex);
  if (std::exchange(statusOnScreen, false)) std::fputs("\r\033[K", stderr);
}

void warn(const std::string& text) {
  complain(seenWarnings, "warning", text);
}

void fail(const std::string& text) {
  complain(seenErrors, "error", text);
}

std::vector<std::string> warnings() {
  const std::lock_guard lock(mutex);
  return seenWarnings;
}

std::vector<std::string> errors() {
  const std::lock_guard lock(mutex);
  return seenErrors;
}

}  // namespace nccl_ucx::cli::console

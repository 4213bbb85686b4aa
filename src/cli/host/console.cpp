#include "cli/host/console.h"

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <mutex>

namespace nccl_ucx::cli::console {
namespace {

std::mutex mutex;
bool silent = false;
std::vector<std::string> seenWarnings;
std::vector<std::string> seenErrors;

// Peers and files supply some of the text, and must not drive the terminal.
void write(std::FILE* stream, std::string line) {
  for (size_t i = 0; i < line.size(); ++i) {
    const auto byte = static_cast<unsigned char>(line[i]);
    // U+0080 to U+009F are controls too.
    if (byte == 0xc2 && (line[i + 1] & 0xe0) == 0x80) line.replace(i, 2, "?");
    if (std::iscntrl(byte)) line[i] = std::isspace(byte) ? ' ' : '?';
  }
  std::fprintf(stream, "%s\n", line.c_str());
  std::fflush(stream);
}

void complain(std::vector<std::string>& seen, const char* kind, const std::string& text) {
  const std::lock_guard lock(mutex);
  if (std::find(seen.begin(), seen.end(), text) != seen.end()) return;
  seen.push_back(text);
  write(stderr, std::string("nccl-ucx: ") + kind + ": " + text);
}

}  // namespace

void silence() {
  silent = true;
}

void print(const std::string& line) {
  if (!silent) write(stdout, line);
}

void note(const std::string& line) {
  write(stderr, "nccl-ucx: " + line);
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

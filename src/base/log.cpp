#include "base/log.h"

#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdio>

namespace nccl_ucx::log {
namespace {

constexpr int kWarn = 2;
constexpr int kInfo = 3;
constexpr unsigned long kInitFlag = 0x1;
constexpr unsigned long kNetFlag = 0x10;

std::atomic<Sink> hostSink;

void write(int level, unsigned long flags, const char* format, va_list arguments) {
  const Sink sink = hostSink.load(std::memory_order_acquire);
  if (!sink) return;
  std::array<char, 1024> line;  // NCCL cuts longer lines
  std::vsnprintf(line.data(), line.size(), format, arguments);
  // Text from users and peers must not forge a log line or drive a terminal.
  for (char* c = line.data(); *c; ++c) {
    if (static_cast<unsigned char>(*c) < ' ' || *c == '\x7f') *c = '?';
  }
  sink(level, flags, "nccl-ucx", 0, "NET/UCX: %s", line.data());
}

}  // namespace

void setSink(Sink sink) {
  hostSink.store(sink, std::memory_order_release);
}

void warn(const char* format, ...) noexcept {
  va_list arguments;
  va_start(arguments, format);
  write(kWarn, ~0UL, format, arguments);
  va_end(arguments);
}

void info(const char* format, ...) noexcept {
  va_list arguments;
  va_start(arguments, format);
  write(kInfo, kInitFlag | kNetFlag, format, arguments);
  va_end(arguments);
}

void detail(const char* format, ...) noexcept {
  va_list arguments;
  va_start(arguments, format);
  write(kInfo, kNetFlag, format, arguments);
  va_end(arguments);
}

}  // namespace nccl_ucx::log

#include "base/log.h"

#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "base/shared_object.h"

namespace nccl_ucx::log {
namespace {

constexpr int kWarn = 2;
constexpr int kInfo = 3;
constexpr unsigned long kInitFlag = 0x1;
constexpr unsigned long kNetFlag = 0x10;

std::atomic<Sink> hostSink;
std::atomic<int> levelShift;

// From ROCm 7.2 RCCL has a level ERROR below the others, which are each one higher, and no version number
// tells that release from the one before. But only a warning becomes the host's last error, and a line that
// belongs to no subsystem is never printed. So log such a line at our INFO level, and see what it was taken
// for.
bool takesInfoForWarning(Sink sink) {
  constexpr const char* kQuestion = "NET/UCX: is this a warning?";
  const SharedObject host = SharedObject::holding(reinterpret_cast<const void*>(sink));
  const auto lastError = host.find<const char* (*)(void* communicator)>("ncclGetLastError");
  if (!lastError || !lastError(nullptr)) return false;
  std::array<char, 1024> before;
  std::snprintf(before.data(), before.size(), "%s", lastError(nullptr));
  sink(kInfo, 0, "nccl-ucx", 0, "%s", kQuestion);
  if (std::strcmp(lastError(nullptr), kQuestion) != 0) return false;
  sink(kInfo, 0, "nccl-ucx", 0, "%s", before.data());
  return true;
}

void write(int level, unsigned long flags, const char* format, va_list arguments) {
  const Sink sink = hostSink.load(std::memory_order_acquire);
  if (!sink) return;
  std::array<char, 1024> line;  // NCCL cuts longer lines
  std::vsnprintf(line.data(), line.size(), format, arguments);
  // Text from users and peers must not forge a log line or drive a terminal.
  for (char* c = line.data(); *c; ++c) {
    if (static_cast<unsigned char>(*c) < ' ' || *c == '\x7f') *c = '?';
  }
  sink(level + levelShift, flags, "nccl-ucx", 0, "NET/UCX: %s", line.data());
}

}  // namespace

void setSink(Sink sink) {
  if (sink == hostSink) return;
  levelShift = sink && takesInfoForWarning(sink) ? 1 : 0;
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

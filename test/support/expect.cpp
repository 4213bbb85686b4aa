#include "support/expect.h"

#include <unistd.h>
#include <algorithm>

#include <cstdio>
#include <cstring>
#include <thread>

namespace nccl_ucx::test {

std::string Where::text() const {
  const char* inTree = std::strstr(file, "/test/");
  return std::string(inTree != nullptr ? inTree + 1 : file) + ":" + std::to_string(line);
}

void fail(const std::string& message, Where where) {
  dprintf(STDERR_FILENO, "%s: %s\n", where.text().c_str(), message.c_str());
  _exit(1);
}

bool pollFor(Seconds time, const std::function<bool()>& condition) {
  const Stopwatch watch;
  while (!condition()) {
    const Seconds elapsed = watch.elapsed();
    if (elapsed > time) return false;
    // Most waits are short. The long ones must leave the cores to other cases.
    if (elapsed < 300us) {
      std::this_thread::yield();
    } else {
      sleepFor(std::clamp<Seconds>(elapsed / 20, 50us, 1ms));
    }
  }
  return true;
}

void waitUntil(const char* what, const std::function<bool()>& condition, Where where) {
  const Seconds limit = scaled(30s);
  if (!pollFor(limit, condition)) fail("waited " + show(limit) + " in vain for " + what, where);
}

void sleepFor(Seconds time) {
  std::this_thread::sleep_for(time);
}

}  // namespace nccl_ucx::test

// The logger that tests hand to the plugin. Lines go to a file, so they outlive a crash and cost no heap.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "nccl/common.h"

namespace nccl_ucx::test {

struct LogLine {
  int level = 0;
  unsigned long flags = 0;
  std::string text;
};

using Parts = std::initializer_list<std::string_view>;
bool containsAll(std::string_view text, Parts parts);

void captureLogIn(int descriptor);
[[gnu::format(printf, 5, 6)]] void captureLine(int level, unsigned long flags, const char* file, int line,
                                               const char* format, ...);

std::vector<LogLine> readLog(int descriptor);
// This process's lines of one level that hold all the parts.
std::vector<LogLine> logged(int level, Parts parts = {});

}  // namespace nccl_ucx::test

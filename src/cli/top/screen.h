#pragma once

#include <termios.h>

#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"

namespace nccl_ucx::cli::top {

// Standard output, for a table that is shown again and again. A terminal is redrawn; anything else gets one
// table after another.
class Screen {
 public:
  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  size_t width() const;
  // False if nobody reads it any more.
  bool show(const std::vector<std::string>& lines) const;
  // False if the user ends it meanwhile, with q or a signal.
  bool waitUntil(Clock::time_point time) const;

 private:
  const bool isTerminal_;
  std::optional<termios> keyboard_;  // as it was
};

}  // namespace nccl_ucx::cli::top

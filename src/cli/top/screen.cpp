#include "cli/top/screen.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "cli/control/channel.h"
#include "cli/host/console.h"

namespace nccl_ucx::cli::top {
namespace {

volatile std::sig_atomic_t interrupted = 0;

// Columns and rows.
std::pair<size_t, size_t> screenSize() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row == 0) return {SIZE_MAX, SIZE_MAX};
  return {size.ws_col, size.ws_row};
}

}  // namespace

// mpirun gives a rank a terminal even if its own output is a pipe, but one without a size.
Screen::Screen() : isTerminal_(screenSize().first != SIZE_MAX) {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { interrupted = 1; });
  termios keyboard{};
  if (!isTerminal_ || tcgetpgrp(STDIN_FILENO) != getpgrp() || tcgetattr(STDIN_FILENO, &keyboard) != 0) return;
  keyboard_ = keyboard;
  keyboard.c_lflag &= ~(ICANON | ECHO);
  tcsetattr(STDIN_FILENO, TCSANOW, &keyboard);
}

Screen::~Screen() {
  if (keyboard_) tcsetattr(STDIN_FILENO, TCSANOW, &*keyboard_);
}

size_t Screen::width() const {
  return isTerminal_ ? screenSize().first : SIZE_MAX;
}

bool Screen::show(const std::vector<std::string>& lines) const {
  const auto [columns, rows] = screenSize();
  if (isTerminal_) std::fputs("\033[H\033[J", stdout);
  for (size_t i = 0; i < lines.size() && i + 1 < rows; ++i) console::print(lines[i].substr(0, columns));
  if (!isTerminal_) console::print("");
  return !std::ferror(stdout);
}

bool Screen::waitUntil(Clock::time_point time) const {
  while (!interrupted && Clock::now() < time) {
    awaitInput({keyboard_ ? STDIN_FILENO : -1}, time);
    int typed = 0;
    if (keyboard_ && ioctl(STDIN_FILENO, FIONREAD, &typed) != 0) return false;  // the terminal has gone
    char key = 0;
    if (typed > 0 && read(STDIN_FILENO, &key, 1) == 1 && (key == 'q' || key == 'Q')) return false;
  }
  return !interrupted;
}

}  // namespace nccl_ucx::cli::top

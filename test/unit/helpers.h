#pragma once

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <mutex>
#include <random>
#include <string>

#include "base/log.h"
#include "base/status.h"

namespace nccl_ucx::test {

// Collects what is logged while it lives, a line each.
class LogTap {
 public:
  LogTap() {
    current = this;
    log::setSink(record);
  }
  LogTap(const LogTap&) = delete;
  LogTap& operator=(const LogTap&) = delete;
  ~LogTap() {
    log::setSink(nullptr);
    current = nullptr;
  }

  std::string warnings;
  std::string notes;

 private:
  static void record(int level, unsigned long /*flags*/, const char* /*file*/, int /*line*/,
                     const char* format, ...) {
    constexpr int kWarn = 2;
    std::array<char, 2048> text{};
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(text.data(), text.size(), format, arguments);
    va_end(arguments);
    const std::lock_guard lock(current->mutex_);
    (level == kWarn ? current->warnings : current->notes).append(text.data()).append("\n");
  }

  static inline LogTap* current = nullptr;
  std::mutex mutex_;
};

// The message of the error that an action throws, provided that it has this status.
template <class Action>
std::string refusal(Status status, Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.status() == status ? error.what() : "(another status)";
  }
  return "(no error)";
}

// Property tests give a fixed seed, so that a failure can be run again.
class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}
  size_t below(size_t limit) { return engine_() % limit; }
  bool flip() { return below(2) == 0; }

  template <class Number>
  Number any() {
    return static_cast<Number>(engine_());
  }

  std::string bytes(size_t count) {
    std::string result(count, ' ');
    std::generate(result.begin(), result.end(), [&] { return any<char>(); });
    return result;
  }

  template <class Item>
  Item pick(std::initializer_list<Item> items) {
    return items.begin()[below(items.size())];
  }

  std::string text(std::string_view alphabet, size_t longest) {
    std::string result(below(longest + 1), ' ');
    std::generate(result.begin(), result.end(), [&] { return alphabet[below(alphabet.size())]; });
    return result;
  }

  // The same value as someone might type it.
  std::string sloppy(std::string value) {
    for (char& c : value) c = static_cast<char>(flip() ? std::toupper(c) : std::tolower(c));
    const std::string quote = pick({"", "'", "\""});
    return text(" \t", 2) + quote + value + quote + text(" \t\r\n", 2);
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace nccl_ucx::test

// Assertions and bounded waits for code that runs in a rank, where Catch2's cannot be used.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <type_traits>

#include "support/knobs.h"

namespace nccl_ucx::test {

using namespace std::chrono_literals;

// As a default argument, the caller's place in the source. (Clang 14 lacks std::source_location.)
struct Where {
  Where(const char* file = __builtin_FILE(), int line = __builtin_LINE()) : file(file), line(line) {}
  std::string text() const;

  const char* file;
  int line;
};

// Ends the rank, from any thread, and so fails the case.
[[noreturn]] void fail(const std::string& message, Where where = {});

template <class T>
std::string show(const T& value) {
  if constexpr (std::is_convertible_v<T, std::string_view>) {
    return '"' + std::string(value) + '"';
  } else if constexpr (std::is_enum_v<T>) {
    return std::to_string(static_cast<int>(value));
  } else if constexpr (requires { std::to_string(value); }) {
    return std::to_string(value);
  } else if constexpr (requires { value.count(); }) {
    return show(Seconds(value).count()) + " s";
  } else {
    std::string text = "{";
    for (const auto& element : value) text += " " + show(element);
    return text + " }";
  }
}

template <class Relation, class Left, class Right>
void expectRelation(const Left& left, const Right& right, const char* claim, Where where = {}) {
  if (Relation{}(left, right)) return;
  fail(std::string("expected ") + claim + ", but they are " + show(left) + " and " + show(right), where);
}

#define EXPECT(...) ((__VA_ARGS__) ? void() : ::nccl_ucx::test::fail("expected " #__VA_ARGS__))
#define EXPECT_EQ(a, ...) \
  ::nccl_ucx::test::expectRelation<std::equal_to<>>(a, __VA_ARGS__, #a " == " #__VA_ARGS__)
#define EXPECT_LE(a, ...) \
  ::nccl_ucx::test::expectRelation<std::less_equal<>>(a, __VA_ARGS__, #a " <= " #__VA_ARGS__)

class Stopwatch {
 public:
  Seconds elapsed() const { return std::chrono::steady_clock::now() - start_; }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// Polls, giving up the processor in between, until the condition holds (true) or the time is over (false).
bool pollFor(Seconds time, const std::function<bool()>& condition);
// The same, failing the rank if what it waits for has not come after a generous time.
void waitUntil(const char* what, const std::function<bool()>& condition, Where where = {});
void sleepFor(Seconds time);

}  // namespace nccl_ucx::test

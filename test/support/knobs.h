// The PLUGIN_TEST_* variables that fit one test binary to a slow or instrumented machine
// (docs/dev/testing.md).
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace nccl_ucx::test {

using Seconds = std::chrono::duration<double>;

constexpr size_t kKiB = 1024;
constexpr size_t kMiB = kKiB * kKiB;
constexpr size_t kGiB = kKiB * kMiB;

// A variable's value, or an empty string.
std::string variable(const char* name);
// Throws unless the variable is unset or a list of whole numbers.
std::vector<int> numbers(const char* name, const std::vector<int>& fallback);
int number(const char* name, int fallback);

std::string pluginPath();

// The tables under test, ascending.
std::vector<int> tables();
// The oldest and the newest of them, for long cases: one has a context argument and finalize, one has not.
std::vector<int> endTables();

// A limit that holds at native speed, stretched for this machine.
Seconds scaled(Seconds limit);
// The size to use for a message that a case would like this large.
size_t cappedSize(size_t bytes);
// The number to use of connections, cycles or messages that a case would like this many of.
int cappedCount(int count);
uint64_t testSeed();

}  // namespace nccl_ucx::test

#include "support/knobs.h"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <sstream>
#include <stdexcept>

namespace nccl_ucx::test {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::vector<int> numbers(const char* name, const std::vector<int>& fallback) {
  std::string text = variable(name);
  std::replace(text.begin(), text.end(), ',', ' ');
  std::istringstream words(text);
  std::vector<int> values;
  while (!(words >> std::ws).eof()) {
    if (!(words >> values.emplace_back())) {
      throw std::runtime_error(std::string(name) + " takes whole numbers, not \"" + variable(name) + "\"");
    }
  }
  return values.empty() ? fallback : values;
}

int number(const char* name, int fallback) {
  return numbers(name, {fallback}).front();
}

std::string pluginPath() {
  std::string path = variable("NCCL_PLUGIN_UNDER_TEST");
  if (path.empty()) throw std::runtime_error("set NCCL_PLUGIN_UNDER_TEST to the path of the plugin");
  return path;
}

std::vector<int> tables() {
  std::vector<int> versions = numbers("PLUGIN_TEST_TABLES", {5, 6, 7, 8, 9, 10, 11, 12});
  std::sort(versions.begin(), versions.end());
  return versions;
}

std::vector<int> endTables() {
  std::vector<int> versions = tables();
  if (versions.size() > 2) versions.erase(versions.begin() + 1, versions.end() - 1);
  return versions;
}

Seconds scaled(Seconds limit) {
  static const int scale = number("PLUGIN_TEST_TIME_SCALE", 1);
  return limit * scale;
}

size_t cappedSize(size_t bytes) {
  return std::min<size_t>(bytes, number("PLUGIN_TEST_MAX_BYTES", INT_MAX));
}

int cappedCount(int count) {
  return std::min(count, number("PLUGIN_TEST_MAX_COUNT", INT_MAX));
}

uint64_t testSeed() {
  return number("PLUGIN_TEST_SEED", 1);
}

}  // namespace nccl_ucx::test

#include "base/text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <new>
#include <span>

namespace nccl_ucx {
namespace {

struct Unit {
  std::string_view names;
  double factor;
};

constexpr Unit kByteUnits[] = {
    {"b byte bytes", 1}, {"k kb kib", 0x1p10}, {"m mb mib", 0x1p20}, {"g gb gib", 0x1p30}};
constexpr Unit kTimeUnits[] = {{"ms msec", 1e-3},
                               {"s sec secs second seconds", 1},
                               {"m min mins minute minutes", 60},
                               {"h hr hour hours", 3600}};

// Not tolower, which follows the host's locale.
char lower(char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

bool isOneOf(std::string_view word, std::string_view words) {
  return std::ranges::any_of(split(words, ' '), [&](auto each) { return equalIgnoringCase(word, each); });
}

std::string_view numberText(std::string_view text) {
  text = cleaned(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  return text;
}

std::optional<int64_t> parseQuantity(std::string_view text, std::span<const Unit> units) {
  text = numberText(text);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc()) return {};
  if (const std::string_view name = cleaned(text.substr(end - text.data())); !name.empty()) {
    const auto unit =
        std::ranges::find_if(units, [&](const Unit& each) { return isOneOf(name, each.names); });
    if (unit == units.end()) return {};
    number *= unit->factor;
  }
  if (!(number >= 0 && number < 0x1p62)) return {};
  return static_cast<int64_t>(std::ceil(number));
}

}  // namespace

std::string formatted(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char* text = nullptr;
  const int length = vasprintf(&text, format, arguments);
  va_end(arguments);
  if (length < 0) throw std::bad_alloc();
  return std::unique_ptr<char, decltype(&std::free)>(text, std::free).get();
}

std::string_view cleaned(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  while (true) {
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpace)));
    text = text.substr(0, text.find_last_not_of(kSpace) + 1);
    const bool quoted =
        text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
    if (!quoted) return text;
    text = text.substr(1, text.size() - 2);
  }
}

std::string lowered(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), lower);
  return result;
}

bool equalIgnoringCase(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, lower, lower);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, text.find(separator));
    if (!piece.empty()) pieces.push_back(piece);
    text.remove_prefix(std::min(text.size(), piece.size() + 1));
  }
  return pieces;
}

std::string joined(const std::vector<std::string>& pieces, std::string_view separator) {
  std::string result;
  for (const std::string& piece : pieces) {
    if (&piece != pieces.data()) result += separator;
    result += piece;
  }
  return result;
}

size_t editDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  for (size_t j = 0; j < row.size(); ++j) row[j] = j;
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (c == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

std::optional<int64_t> parseInteger(std::string_view text) {
  text = numberText(text);
  const bool hexadecimal = equalIgnoringCase(text.substr(0, 2), "0x");
  if (hexadecimal) text.remove_prefix(2);
  int64_t number = 0;
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, number, hexadecimal ? 16 : 10);
  if (error != std::errc() || end != last) return {};
  return number;
}

std::optional<int64_t> parseBytes(std::string_view text) {
  return parseQuantity(text, kByteUnits);
}

std::optional<int64_t> parseSeconds(std::string_view text) {
  return parseQuantity(text, kTimeUnits);
}

std::optional<bool> parseFlag(std::string_view text) {
  if (const auto number = parseInteger(text)) return *number != 0;
  if (isOneOf(cleaned(text), "y yes on true")) return true;
  if (isOneOf(cleaned(text), "n no off false")) return false;
  return {};
}

}  // namespace nccl_ucx

#include "oob/name_filter.h"

#include <algorithm>
#include <cstdlib>

#include "base/text.h"

namespace nccl_ucx::oob {
namespace {

bool consume(std::string_view& text, char mark) {
  text = cleaned(text);
  if (!text.starts_with(mark)) return false;
  text.remove_prefix(1);
  return true;
}

// Takes the text up to the next colon off the front.
std::string_view nextField(std::string_view& text) {
  const std::string_view field = text.substr(0, text.find(':'));
  text.remove_prefix(std::min(text.size(), field.size() + 1));
  return cleaned(field);
}

}  // namespace

NameFilter::NameFilter(std::string_view list) {
  excludes_ = consume(list, '^');
  exact_ = consume(list, '=');
  for (const std::string_view text : split(list, ',')) {
    std::string_view fields = cleaned(text);
    Entry entry{std::string(fields), std::string(nextField(fields))};
    for (int* number : {&entry.port, &entry.rail, &entry.plane}) {
      const std::string field(nextField(fields));
      if (field.empty()) continue;
      char* end = nullptr;
      *number = static_cast<int16_t>(std::strtol(field.c_str(), &end, 10));
      entry.wellFormed = entry.wellFormed && *end == '\0';
    }
    if (!entry.name.empty()) entries_.push_back(std::move(entry));
  }
}

bool NameFilter::matches(const Entry& entry, std::string_view name, int port) const {
  const bool named = exact_ ? name == entry.name : name.starts_with(entry.name);
  return named && (port == kAnyPort || entry.port == kAnyPort || port == entry.port);
}

const NameFilter::Entry* NameFilter::find(std::string_view name, int port) const {
  const auto found =
      std::ranges::find_if(entries_, [&](const Entry& entry) { return matches(entry, name, port); });
  return found == entries_.end() ? nullptr : &*found;
}

bool NameFilter::admits(std::string_view name, int port) const {
  return (entries_.empty() || find(name, port)) != excludes_;
}

bool NameFilter::namesInFull(std::string_view name) const {
  return !excludes_ && std::ranges::count(entries_, name, &Entry::name) > 0;
}

}  // namespace nccl_ucx::oob

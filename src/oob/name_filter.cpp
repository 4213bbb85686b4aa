#include "oob/name_filter.h"

#include <algorithm>

#include "base/status.h"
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

NameFilter::NameFilter(std::string_view variable, std::string_view list) {
  constexpr int kLastPort = 255;
  excludes_ = consume(list, '^');
  exact_ = consume(list, '=');
  for (const std::string_view entry : split(list, ',')) {
    std::string_view fields = cleaned(entry);
    const std::string_view name = nextField(fields);
    const std::string_view portText = nextField(fields);  // a rail and a plane may follow
    const std::optional<int64_t> port = portText.empty() ? kAnyPort : parseInteger(portText);
    if (!port || *port < kAnyPort || *port > kLastPort) {
      throw Error(Status::InvalidUsage, formatted("\"%.100s\" in %s is not valid: use [^][=]NAME[:PORT],...",
                                                  std::string(entry).c_str(), std::string(variable).c_str()));
    }
    if (!name.empty()) entries_.push_back({std::string(name), static_cast<int>(*port)});
  }
}

bool NameFilter::admits(std::string_view name, int port) const {
  const bool listed = entries_.empty() || std::ranges::any_of(entries_, [&](const Entry& entry) {
                        const bool named = exact_ ? name == entry.name : name.starts_with(entry.name);
                        return named && (port == kAnyPort || entry.port == kAnyPort || port == entry.port);
                      });
  return listed != excludes_;
}

}  // namespace nccl_ucx::oob

#include "cli/diagnose/names.h"

#include "cli/host/units.h"

namespace nccl_ucx::cli::diagnose {

std::string nameOf(const Rank& rank) {
  const Place& place = rank.place;
  if (place.pid == 0) return place.rank < 0 ? hostOf(rank) : shortNameOf(rank);
  const std::string outside = "PID " + std::to_string(place.onNode.pid) + " on " + place.onNode.host;
  const bool contained = place.onNode.pid != 0;
  if (place.rank < 0)
    return shortNameOf(rank) + " on " + hostOf(rank) + (contained ? " (" + outside + ")" : "");
  return shortNameOf(rank) + " (" + hostOf(rank) + ", process " + std::to_string(place.pid) +
         (contained ? "; " + outside : "") + ")";
}

std::string shortNameOf(const Rank& rank) {
  return rank.place.rank < 0 ? "process " + std::to_string(rank.place.pid)
                             : "rank " + std::to_string(rank.place.rank);
}

std::string hostOf(const Rank& rank) {
  return shortened(rank.place.host);
}

std::string portOf(const Model& model, End end) {
  return shortened(model.ports[end.port].name) + " of " + hostOf(model.ranks[end.rank]);
}

std::string linkOf(const Model& model, End from, End to) {
  const auto endOf = [&](End end) {
    const bool isAmbiguous = model.ranks[from.rank].place.host == model.ranks[to.rank].place.host;
    return portOf(model, end) + (isAmbiguous ? " (" + shortNameOf(model.ranks[end.rank]) + ")" : "");
  };
  return "the link from " + endOf(from) + " to " + endOf(to);
}

std::string someOf(const std::vector<std::string>& names, size_t most) {
  if (names.size() <= most) return joined(names, ", ");
  return joined({names.begin(), names.begin() + static_cast<ptrdiff_t>(most - 1)}, ", ") + " and " +
         grouped(names.size() - most + 1) + " more";
}

std::string shortened(const std::string& text, size_t length) {
  if (text.size() <= length) return text;
  const auto startOfCharacter = [&](size_t at) {
    while (at > 0 && (text[at] & 0xc0) == 0x80) --at;
    return at;
  };
  const size_t half = (length - 3) / 2;
  return text.substr(0, startOfCharacter(half)) + "..." + text.substr(startOfCharacter(text.size() - half));
}

}  // namespace nccl_ucx::cli::diagnose

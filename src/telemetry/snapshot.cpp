#include "telemetry/snapshot.h"

#include "base/text.h"
#include "base/wire.h"

namespace nccl_ucx::telemetry {
namespace {

// Any change to a field raises it.
constexpr uint32_t kSnapshotVersion = 3;

struct SnapshotHeader {
  uint32_t version;
  uint32_t size;
  uint64_t checksum;
};

// FNV-1a, since std::hash may differ between the plugin's C++ library and the command's.
uint64_t checksumOf(std::string_view bytes) {
  uint64_t hash = 14695981039346656037U;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 1099511628211U;
  return hash;
}

}  // namespace

std::string encode(const Snapshot& snapshot) {
  WireWriter body;
  body(snapshot.origin, snapshot.pausedTime, snapshot.started, snapshot.connectingSince,
       static_cast<uint32_t>(snapshot.ports.size()));
  for (const auto& [name, totals] : snapshot.ports) body(name, totals);
  for (const LinkCounters& link : snapshot.links) body(link);
  WireWriter header;
  header(
      SnapshotHeader{kSnapshotVersion, static_cast<uint32_t>(body.bytes().size()), checksumOf(body.bytes())});
  return header.bytes() + body.bytes();
}

std::optional<Snapshot> decodeSnapshot(std::string_view bytes) {
  SnapshotHeader header{};
  if (bytes.size() < sizeof header) return std::nullopt;
  WireReader{bytes}(header);
  if (header.version != kSnapshotVersion) {
    throw Error(Status::InvalidUsage,
                formatted("its counters have format version %u, and this nccl-ucx reads version %u; use the "
                          "nccl-ucx that came with its plugin",
                          header.version, kSnapshotVersion));
  }
  bytes = bytes.substr(sizeof header, header.size);
  if (bytes.size() != header.size || checksumOf(bytes) != header.checksum) return std::nullopt;

  Snapshot snapshot;
  WireReader body(bytes);
  uint32_t ports = 0;
  body(snapshot.origin, snapshot.pausedTime, snapshot.started, snapshot.connectingSince, ports);
  for (std::string name; ports > 0; --ports) {
    body(name);
    body(snapshot.ports[name]);
  }
  while (!body.isAtEnd()) {
    LinkCounters& link = snapshot.links.emplace_back();
    body(link);
    if (link.state > LinkState::Lost || link.oldest.awaited > Awaited::RestOfMessage) return std::nullopt;
  }
  return snapshot;
}

}  // namespace nccl_ucx::telemetry

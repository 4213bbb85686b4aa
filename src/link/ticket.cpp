#include "link/ticket.h"

#include <algorithm>

#include "base/connection.h"
#include "base/text.h"
#include "link/wire.h"

namespace nccl_ucx::link {
namespace {

using Magic = std::array<char, Ticket::kVersionOffset>;
constexpr Magic kTicketMagic = {'n', 'c', 'c', 'l', '-', 'u', 'c', 'x'};

void ticketFields(auto& wire, auto& ticket) {
  wire(ticket.address, ticket.secret, ticket.listener, ticket.rails, ticket.attempt);
}

}  // namespace

void encode(const Ticket& ticket, std::span<std::byte, Ticket::kSize> handle) {
  WireWriter writer;
  writer(kTicketMagic, kWireVersion);
  ticketFields(writer, ticket);
  std::ranges::fill(handle, std::byte{});
  std::memcpy(handle.data(), writer.bytes().data(), writer.bytes().size());
}

Ticket decodeTicket(std::span<const std::byte, Ticket::kSize> handle) {
  WireReader reader({reinterpret_cast<const char*>(handle.data()), handle.size()});
  Magic magic{};
  uint16_t version = 0;
  reader(magic, version);
  if (magic != kTicketMagic) {
    uint64_t start = 0;
    std::memcpy(&start, magic.data(), sizeof start);
    throw Error(Status::InvalidUsage,
                formatted("the peer's handle was not made by nccl-ucx (it starts with %016lx, ours with the "
                          "name nccl-ucx); set the same NCCL_NET and NCCL_NET_PLUGIN on every rank",
                          __builtin_bswap64(start)));
  }
  if (version != kWireVersion) {
    throw Error(Status::InvalidUsage,
                formatted("the peer speaks wire version %u and this nccl-ucx %s speaks wire version %u; "
                          "load the same release of nccl-ucx on every rank",
                          version, NCCL_UCX_VERSION, kWireVersion));
  }
  Ticket ticket;
  ticketFields(reader, ticket);
  const bool hasAddress = ticket.address.family == AF_INET || ticket.address.family == AF_INET6;
  if (!hasAddress || ticket.rails < 1 || ticket.rails > kMaxRails) {
    throw Error(Status::InvalidArgument, "the peer's handle is damaged; pass all 128 bytes of it unchanged");
  }
  return ticket;
}

}  // namespace nccl_ucx::link

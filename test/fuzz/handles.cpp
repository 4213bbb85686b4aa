// Any 128 bytes are refused with an Error, or are a ticket that is safe to act on.
#include <algorithm>

#include "base/connection.h"
#include "link/ticket.h"
#include "unit/ensure.h"

using namespace nccl_ucx;
using link::Ticket;
using test::ensure;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::array<std::byte, Ticket::kSize> handle{};
  std::copy_n(reinterpret_cast<const std::byte*>(data), std::min(size, handle.size()), handle.begin());
  Ticket ticket;
  try {
    ticket = link::decodeTicket(handle);
  } catch (const Error&) {
    return 0;
  }
  ensure(ticket.rails >= 1 && ticket.rails <= kMaxRails, "a ticket has an impossible number of rails");
  sockaddr_storage address{};
  ticket.address.to(address);
  ensure(link::Address::from(reinterpret_cast<sockaddr&>(address)).text() == ticket.address.text(),
         "a ticket would call another address than it shows");

  std::array<std::byte, Ticket::kSize> again{};
  encode(ticket, again);
  const auto difference = std::ranges::mismatch(again, handle).in1;
  ensure(std::all_of(difference, again.end(), [](std::byte each) { return each == std::byte{}; }),
         "a ticket's own handle differs in more than its padding");
  return 0;
}

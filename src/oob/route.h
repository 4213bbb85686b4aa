#pragma once

#include <string>

#include "base/file_descriptor.h"
#include "oob/address.h"

namespace nccl_ucx::oob {

// What the kernel would do with a packet.
struct Route {
  // From the least sure to arrive to the surest.
  enum class Kind {
    None,     // it has no route
    Unknown,  // it will not say
    Gateway,
    Link,   // the destination is a neighbour
    Local,  // the destination is an address of this host
  };
  Kind kind = Kind::Unknown;
  std::string interface {};  // for a local address, the one that has it; empty if there is none, or several
  Address gateway{};         // if there is just one, of the destination's family
};

// For questions to the kernel about routes and neighbours.
FileDescriptor openRouteSocket();

// With the index of an interface, for a packet that must leave by it.
Route findRoute(const Address& source, const Address& destination, unsigned interface = 0);

// Whether a rule of the kernel's picks routes by source address. True also if the kernel will not say.
bool routesBySource();

}  // namespace nccl_ucx::oob

#pragma once

#include <functional>

#include "base/file_descriptor.h"
#include "base/port_range.h"
#include "oob/address.h"

// Finding a port to listen on, for our sockets and for UCX's.
namespace nccl_ucx::oob {

// Empty if the port is in use. Throws for any other failure.
FileDescriptor bindSocket(const Address& address, bool reuseAddress);

// Offers the address with each port of the range in turn, until `take` returns true. Throws if it never does.
void takePort(Address address, const PortRange& range, const std::function<bool(const Address&)>& take);

}  // namespace nccl_ucx::oob

#pragma once

#include <string>
#include <vector>

#include "base/settings.h"
#include "oob/address.h"

namespace nccl_ucx::oob {

// One address of a network interface.
struct Interface {
  std::string name;  // "eth0", or an alias such as "eth0:1"
  Address address;
  Address netmask;
  bool running = true;

  // The name without that of an alias.
  std::string device() const { return name.substr(0, name.find(':')); }
  // Whether the address is on its subnet.
  bool reaches(const Address& other) const;
};

// Every IP address of this machine, in the kernel's order.
std::vector<Interface> systemInterfaces();

// `known`, unless this host has lost that address and the interface has another of its kind.
Address presentAddress(const std::string& interface, const Address& known);

// Null if it can be used.
const char* whyUnusable(const Interface& interface, SocketFamily family);

struct InterfaceChoice {
  struct Dropped {
    std::string name;
    std::string why;
  };
  std::vector<Interface> kept;  // one address of each device
  std::string why;
  std::vector<Dropped> dropped;
};

// Socket's limit. NCCL's topology has little room for more: 32 in old releases, fused devices included.
inline constexpr size_t kMaxInterfaces = 16;

// Chooses as NCCL's Socket transport does, so the first is the one that carries NCCL's bootstrap. It differs
// in that ::1 counts, an alias is no device of its own, and link-local addresses are not mixed in unasked.
InterfaceChoice chooseInterfaces(const std::vector<Interface>& interfaces, const Settings& settings);

}  // namespace nccl_ucx::oob

#pragma once

#include <string>
#include <vector>

#include "base/settings.h"
#include "oob/address.h"

namespace nccl_ucx::oob {

// One address of a network interface.
struct Interface {
  std::string name;
  Address address;
  Address netmask;
  bool running = true;

  // Whether the address is on its subnet.
  bool reaches(const Address& other) const;
};

// Every IP address of this machine, in the kernel's order.
std::vector<Interface> systemInterfaces();

struct InterfaceChoice {
  struct Dropped {
    std::string name;
    std::string why;
  };
  std::vector<Interface> kept;  // one address each
  std::string why;
  std::vector<Dropped> dropped;
};

// Chooses as NCCL's Socket transport does, except that ::1 counts and link-local addresses, which UCX
// cannot use, do not.
InterfaceChoice chooseInterfaces(const std::vector<Interface>& interfaces, const Settings& settings);

}  // namespace nccl_ucx::oob

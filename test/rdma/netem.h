#pragma once

#include "support/process.h"

namespace nccl_ucx::test {

// Applies a netem rule, such as "loss 100%", to some of the guest's links while it lives.
class Netem {
 public:
  Netem(std::string links, const std::string& rule) : links_(std::move(links)) {
    change("add", "netem " + rule);
  }
  ~Netem() { change("del", ""); }
  Netem(const Netem&) = delete;
  Netem& operator=(const Netem&) = delete;

 private:
  void change(const std::string& verb, const std::string& rule) const {
    runShell("for link in " + links_ + "; do echo qdisc " + verb + " dev $link root " + rule +
             "; done | tc -batch -");
  }

  std::string links_;
};

}  // namespace nccl_ucx::test

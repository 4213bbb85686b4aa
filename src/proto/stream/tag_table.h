#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>

namespace nccl_ucx::proto::stream {

// What one end keeps for each tag. NCCL's data path uses a tag for each local rank, which costs no
// allocation; only its bootstrap uses more. An entry never moves.
template <class State>
class TagTable {
 public:
  State& operator[](int32_t tag) {
    for (size_t i = 0; i < used_; ++i) {
      if (first_[i].tag == tag) return first_[i].state;
    }
    return addOrFindLater(tag);
  }

 private:
  struct Entry {
    int32_t tag;
    State state;
  };

  [[gnu::noinline]] State& addOrFindLater(int32_t tag) {
    if (used_ == first_.size()) return later_[tag];
    first_[used_].tag = tag;
    return first_[used_++].state;
  }

  size_t used_ = 0;
  std::array<Entry, 16> first_{};
  std::unordered_map<int32_t, State> later_;
};

}  // namespace nccl_ucx::proto::stream

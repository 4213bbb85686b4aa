#pragma once

#include <utility>

namespace nccl_ucx {

// Gives a variable a value for as long as this lives.
template <class T>
class Scoped {
 public:
  Scoped(T& variable, T value) : variable_(variable), before_(std::exchange(variable, value)) {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { variable_ = before_; }

 private:
  T& variable_;
  const T before_;
};

}  // namespace nccl_ucx

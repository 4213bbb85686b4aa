#pragma once

#include <list>
#include <string>
#include <thread>

namespace nccl_ucx::cli {

// Something that the run is doing or waiting for, while this object lives. Any thread may make one.
class Step {
 public:
  explicit Step(std::string text);
  ~Step();
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;

  void update(std::string text);

 private:
  std::list<std::string>::iterator text_;
};

// Shows the two oldest steps on standard error: a stage of the run, and what it has waited for longest.
// It has a thread, so the process must not fork meanwhile.
class Progress {
 public:
  Progress();

 private:
  std::jthread ticker_;
};

}  // namespace nccl_ucx::cli

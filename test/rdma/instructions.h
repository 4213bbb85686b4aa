// Counts a thread's user-space instructions exactly, in whatever library, by trapping after each one.
#pragma once

#include <functional>

namespace nccl_ucx::test {

// Adds the instructions of `body` to this process's count.
void countInstructions(const std::function<void()>& body);
// Writes "LABEL FILE OFFSET COUNT" for each address counted, but for those of this program itself.
void writeInstructions(int descriptor, const char* label);

// While it lives, the plugin's threads stay in poll(), so that the counted thread does all the work.
class HeldThreads {
 public:
  HeldThreads();
  ~HeldThreads();
  HeldThreads(const HeldThreads&) = delete;
  HeldThreads& operator=(const HeldThreads&) = delete;
};

}  // namespace nccl_ucx::test

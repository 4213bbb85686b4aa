// The libnccl in this process: its private symbols, and a way to replace its functions in memory (x86-64).
#pragma once

#include <cstddef>
#include <map>
#include <string_view>

namespace nccl_ucx::test {

struct Symbol {
  char* address;
  size_t size;
  bool isFunction;
};
using Symbols = std::map<std::string_view, Symbol>;

// 22809 for 2.28.9. Like all below, it loads libnccl.so.2 if the process has not.
int ncclVersion();

// The names in .symtab that begin with "nccl" or "cuda", local ones too.
const Symbols& ncclSymbols();
const Symbol& ncclSymbol(const char* name);

// The same of the main program, and nccl-tests' functions that make and check data. Empty if it is stripped.
const Symbols& programSymbols();

// Makes `function` jump to `target`, with `firstArgument` in place of the caller's unless that is null.
void redirect(const Symbol& function, const void* target, const void* firstArgument = nullptr);

}  // namespace nccl_ucx::test

// Data must be cut exactly as the real kernel cuts it, since the proxy counts the steps by itself.
// All places and lengths here are in bytes.
#include "collectives.h"

#include <map>
#include <span>
#include <utility>
#include <vector>

#include "elements.h"

namespace nccl_ucx::test {
namespace {

struct Job;

// What one of NCCL's kernel functions does.
struct KernelFunction {
  void (*run)(const Job&);
  Protocol protocol;
  size_t elementSize = 1;
  void (*add)(char* to, const char* from, size_t bytes) = nullptr;
};

// One channel's share of a collective.
struct Job {
  Channel channel;
  KernelFunction function;
  CollectiveStart work;
  const char* in;
  char* out;
  size_t total;  // on all channels; for an all-gather or a reduce-scatter, of one rank's part
  size_t begin;
  size_t end;
  size_t chunk;

  int ranks() const { return channel.info().ranks; }
  bool isRoot() const { return channel.info().rank == work.root; }
  int rankBehind(int hops) const { return channel.start().ringRanks[(ranks() - hops) % ranks()]; }

  template <class Visitor>
  void forEachChunk(Visitor visit) const {
    for (size_t at = begin; at < end; at += chunk) visit(at, std::min(chunk, end - at));
  }
};

// What a rank does with a chunk: it adds up what it receives and its own term, and keeps or sends the sum.
struct Hop {
  bool receives = false;
  const char* term = nullptr;
  char* place = nullptr;  // the chunk's place in the output, which a registered buffer also uses on the way
  bool keeps = false;
  bool sends = false;
};

// Passes chunks from some peers on to others.
class Relay {
 public:
  // With `slices` of 2, Simple moves a chunk as two messages of two slots each.
  Relay(const Job& job, std::span<const int> from, std::span<const int> to, int slices,
        bool registered = false)
      : function_(job.function), slices_(function_.protocol == kSimple ? slices : 1) {
    smallestSlice_ = job.channel.info().bufferBytes[kSimple] / kSlots * slices_ / 32;
    for (const Direction direction : {kReceive, kSend}) {
      for (const int peer : direction == kSend ? to : from) {
        if (peer < 0) break;
        Connection& connection = job.channel.forCollective(peer, direction);
        Pipe& pipe = pipes_[direction].emplace_back(job.channel, connection, function_.protocol, slices_);
        pipe.align(direction, slices_ * slices_);
        if (registered && connection.isGpuDirect()) pipe.useInPlace(direction);
      }
    }
  }

  void pass(const Hop& hop, size_t bytes) {
    const size_t slice =
        std::max(roundUp(ceilDivide(bytes, slices_), 16 * function_.elementSize), smallestSlice_);
    size_t at = 0;
    for (int i = 0; i < slices_; ++i) {
      const size_t length = std::min(slice, bytes - at);
      passSlice(hop, at, length);
      at += length;
    }
  }

  void finish() {
    for (Pipe& pipe : pipes_[kSend]) pipe.awaitSentInPlace();
  }

 private:
  void passSlice(const Hop& hop, size_t at, size_t bytes) {
    char* place = hop.place ? hop.place + at : nullptr;
    bool hasSum = hop.term != nullptr;
    sum_.resize(bytes);
    arrived_.resize(bytes);
    if (hasSum) std::copy_n(hop.term + at, bytes, sum_.data());
    for (Pipe& pipe : hop.receives ? std::span(pipes_[kReceive]) : std::span<Pipe>()) {
      char* target = hasSum ? arrived_.data() : sum_.data();
      pipe.get(target, bytes);
      if (pipe.isInPlace()) std::copy_n(place, bytes, target);
      if (std::exchange(hasSum, true)) function_.add(sum_.data(), target, bytes);
    }
    const bool sendsFromPlace =
        hop.receives && hop.sends && !pipes_[kSend].empty() && pipes_[kSend][0].isInPlace();
    if (hop.keeps || sendsFromPlace) std::copy_n(sum_.data(), bytes, place);
    if (!hop.sends) return;
    for (Pipe& pipe : pipes_[kSend]) pipe.put(sum_.data(), bytes);
  }

  KernelFunction function_;
  int slices_;
  size_t smallestSlice_;
  std::vector<Pipe> pipes_[2];  // by Direction
  std::vector<char> sum_;
  std::vector<char> arrived_;
};

Relay ringOf(const Job& job, int slices) {
  const ChannelStart& start = job.channel.start();
  return {job, {&start.ringPrevious, 1}, {&start.ringNext, 1}, slices, job.work.isRegistered()};
}

// A chunk gathers every rank's term in the first `ranks` hops; the sum then goes round once more.
void ringAllReduce(const Job& job) {
  Relay ring = ringOf(job, 2);
  const int ranks = job.ranks();
  const int hops = 2 * ranks - 1;
  const int position = fieldAt<int>(job.channel.base(), layout().ringPosition);
  size_t chunk = job.chunk;
  for (size_t begin = job.begin; begin < job.end; begin += ranks * chunk) {
    if (job.end - begin < ranks * chunk) chunk = roundUp(ceilDivide(job.end - begin, ranks), 16);
    for (int hop = 0; hop < hops; ++hop) {
      const size_t at = std::min(begin + (position + hops - hop) % ranks * chunk, job.end);
      ring.pass({.receives = hop > 0,
                 .term = hop < ranks ? job.in + at : nullptr,
                 .place = job.out + at,
                 .keeps = hop >= ranks - 1,
                 .sends = hop < hops - 1},
                std::min(chunk, job.end - at));
    }
  }
  ring.finish();
}

// Sums go up while results come down.
void treeAllReduce(const Job& job) {
  const Tree& tree = job.channel.tree();
  const std::span parent(&tree.parent, 1);
  const auto relay = [&](std::span<const int> from, std::span<const int> to, bool adds, bool keeps) {
    Relay relay(job, from, to, 1);
    job.forEachChunk([&](size_t at, size_t bytes) {
      relay.pass({true, adds ? job.in + at : nullptr, job.out + at, keeps, true}, bytes);
    });
  };
  if (tree.parent < 0) return relay(tree.children, tree.children, true, true);
  const std::jthread upward = spawn([&] { relay(tree.children, parent, true, false); });
  relay(parent, tree.children, false, true);
}

void allGather(const Job& given) {
  // With one rank in each host, a registered part is a single message.
  const bool whole = given.work.isRegistered() && given.work.isAloneInHost();
  Job job = given;
  if (whole) job.chunk = kLargestMessage;
  Relay ring = ringOf(job, whole ? 1 : 2);
  job.forEachChunk([&](size_t at, size_t bytes) {
    for (int hop = 0; hop < job.ranks(); ++hop) {
      ring.pass({.receives = hop > 0,
                 .term = hop == 0 ? job.in + at : nullptr,
                 .place = job.out + job.rankBehind(hop) * job.total + at,
                 .keeps = true,
                 .sends = hop < job.ranks() - 1},
                bytes);
    }
  });
  ring.finish();
}

void reduceScatter(const Job& job) {
  Relay ring = ringOf(job, 2);
  job.forEachChunk([&](size_t at, size_t bytes) {
    for (int hop = 0; hop < job.ranks(); ++hop) {
      const bool isLast = hop == job.ranks() - 1;
      ring.pass({.receives = hop > 0,
                 .term = job.in + job.rankBehind(hop + 1) * job.total + at,
                 .place = job.out + at,
                 .keeps = isLast,
                 .sends = !isLast},
                bytes);
    }
  });
}

void broadcast(const Job& job) {
  Relay ring = ringOf(job, 1);
  job.forEachChunk([&](size_t at, size_t bytes) {
    ring.pass({.receives = !job.isRoot(),
               .term = job.isRoot() ? job.in + at : nullptr,
               .place = job.out + at,
               .keeps = true,
               .sends = job.channel.start().ringNext != job.work.root},
              bytes);
  });
  ring.finish();
}

void reduce(const Job& job) {
  Relay ring = ringOf(job, 1);
  job.forEachChunk([&](size_t at, size_t bytes) {
    ring.pass({.receives = job.channel.start().ringPrevious != job.work.root,
               .term = job.in + at,
               .place = job.isRoot() ? job.out + at : nullptr,
               .keeps = job.isRoot(),
               .sends = !job.isRoot()},
              bytes);
  });
}

template <class T>
void addElements(char* to, const char* from, size_t bytes) {
  for (size_t at = 0; at < bytes; at += sizeof(T))
    fieldAt<T>(to, at) += *reinterpret_cast<const T*>(from + at);
}

// NCCL's table of numbers runs over collectives, then operations (sum first), types, algorithms and
// protocols.
std::map<int, KernelFunction> listFunctions() {
  constexpr int kOperations = 5;
  constexpr int kProtocols = 3;
  constexpr int kAllReduceAlgorithms = 6;  // the tree, and then the ring; in the others the ring is first
  const Layout& known = layout();
  const int rowsPerAlgorithm = kOperations * known.types * kProtocols;
  const int reduceRow = known.allReduceRow + kAllReduceAlgorithms * rowsPerAlgorithm;
  const int reduceScatterRow = reduceRow + rowsPerAlgorithm;
  const auto* numbers = reinterpret_cast<const int*>(ncclSymbol("ncclDevFuncRowToId").address);

  std::map<int, KernelFunction> functions;
  const auto add = [&](int firstRow, int index, KernelFunction function) {
    functions.emplace(numbers[firstRow + index * kProtocols + function.protocol], function);
  };
  for (const Protocol protocol : {kLL, kLL128, kSimple}) {
    add(1, 0, {allGather, protocol});
    add(1, known.gatherAlgorithms, {broadcast, protocol});
    for (int type = 0; type < known.types; ++type) {
      visitElement(type, [&]<class T>(T) {
        const auto summing = [&](auto run) {
          return KernelFunction{run, protocol, sizeof(T), addElements<T>};
        };
        add(known.allReduceRow, type * kAllReduceAlgorithms, summing(treeAllReduce));
        add(known.allReduceRow, type * kAllReduceAlgorithms + 1, summing(ringAllReduce));
        add(reduceRow, type, summing(reduce));
        add(reduceScatterRow, type * known.gatherAlgorithms, summing(reduceScatter));
      });
    }
  }
  return functions;
}

Job describe(Channel channel, char* work, const KernelFunction& function) {
  constexpr size_t kGrainBytes[] = {16, 1920, 512};  // by Protocol
  const auto& start = fieldAt<CollectiveStart>(work, 0);
  const auto& shares = fieldAt<Shares>(work, layout().collectiveShares);
  const auto elementsBefore = [&](int id) {
    return shares.elements[0] + (id - start.first - 1) * shares.elements[1];
  };
  const int place = channel.id == start.first ? 0 : channel.id == start.last ? 2 : 1;
  const size_t begin = place == 0 ? 0 : elementsBefore(channel.id);
  return {.channel = channel,
          .function = function,
          .work = start,
          .in = fieldAt<char*>(work, layout().collectiveOutput + sizeof(char*)),
          .out = fieldAt<char*>(work, layout().collectiveOutput),
          .total = (elementsBefore(start.last) + shares.elements[2]) * function.elementSize,
          .begin = begin * function.elementSize,
          .end = (begin + shares.elements[place]) * function.elementSize,
          .chunk = (shares.chunkGrains >> 21 * place & 0x1fffff) * kGrainBytes[function.protocol]};
}

}  // namespace

void runCollective(Channel channel, char* work, int function) {
  static const auto* functions = new std::map(listFunctions());
  const auto found = functions->find(function);
  if (found == functions->end()) {
    fatal(
        "kernel function %d is not modelled: only rings and trees, and sums of integers, floats and doubles",
        function);
  }
  found->second.run(describe(channel, work, found->second));
}

}  // namespace nccl_ucx::test

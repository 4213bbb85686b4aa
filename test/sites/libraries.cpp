// A second UCX in the process, as Python's wheels bring.
#include <dlfcn.h>
#include <unistd.h>

#include "sites/site.h"
#include "support/temporary_folder.h"

namespace nccl_ucx::test {
namespace {

// A copy of a release build of UCX under other sonames, which is what auditwheel makes of it.
void loadBundledUcx(const std::string& folder, int scope) {
  setVariables({{"FOLDER", folder}});
  runShell(R"(for part in m s t p; do
      file=${PLUGIN_TEST_SECOND_UCX:?see test/sites/with-second-ucx}/libuc$part.so.0
      LC_ALL=C sed 's/libuc\([mstp]\)\.so\.0/libUC\1.so.0/g' "$file" >"$FOLDER/libUC$part.so.0"
    done)");
  if (!dlopen((folder + "/libUCp.so.0").c_str(), RTLD_NOW | scope)) fail(dlerror());
}

}  // namespace

TEST_CASE("the plugin works beside a second UCX that keeps its symbols to itself", "[wheel]") {
  const TemporaryFolder folders[2];
  runRanks(2, {}, [&](Rank& rank) {
    loadBundledUcx(folders[rank.index()].path(), RTLD_LOCAL);
    Net net(rank);
    exchangeWithPeer(rank, net);
  });
}

TEST_CASE("a second UCX in the global scope fails init at once, with both paths", "[wheel]") {
  const TemporaryFolder folder;
  checkDocumented(runRanks(1, {.deadline = 20s}, [&](Rank& rank) {
    loadBundledUcx(folder.path(), RTLD_GLOBAL);
    void* context = nullptr;
    EXPECT_EQ(loadPlugin(rank.table())->init(&context, captureLine), ncclSystemError);
    rank.expectWarning({folder.path(), "/libUCs.so.0", "/libucs.so.0", "RTLD_LOCAL"});
    _exit(0);  // the two copies would each take the other's lists apart
  }));
}

}  // namespace nccl_ucx::test

old_ucx_shim = shared_module('old_ucx_shim', 'old_ucx_shim.c')
late_library = shared_module('late', 'late_library.c')
faults_helpers = [late_library, old_ucx_shim]
faults_args = [
  '-DLATE_LIBRARY="@0@"'.format(late_library.full_path()),
  '-DOLD_UCX_SHIM="@0@"'.format(old_ucx_shim.full_path()),
  '-DTROUBLESHOOTING_PAGE="@0@"'.format(meson.project_source_root() / 'docs/troubleshooting.md'),
]

open_mpi = dependency('ompi-c', required: false, include_type: 'system')
if open_mpi.found()
  mpi_host = executable('mpi_host', 'mpi_host.cpp',
    cpp_args: '-DOMPI_SKIP_MPICXX',
    dependencies: [loader_dep, open_mpi],
    include_directories: test_includes,
    link_with: harness,
    override_options: ['optimization=0'],
  )
  faults_helpers += mpi_host
  faults_args += '-DMPI_PROGRAM="@0@"'.format(mpi_host.full_path())
endif

faults = executable('faults',
  'aborts.cpp',
  'failover.cpp',
  'host.cpp',
  'lost_peers.cpp',
  'outages.cpp',
  'own_host.cpp',
  'soak.cpp',
  'teardown.cpp',
  'unauthenticated.cpp',
  # To read and alter handles and frames. The core library would load UCX before the plugin does.
  '../../src/base/text.cpp',
  '../../src/oob/address.cpp',
  '../../src/oob/frames.cpp',
  '../../src/oob/handle.cpp',
  cpp_args: faults_args,
  dependencies: harness_dep,
  link_depends: faults_helpers,
  override_options: ['optimization=0'],
)

foreach name, source : {'timeline': 'timeline.cpp', 'thread-share': 'thread_share.cpp'}
  executable(name, source,
    dependencies: loader_dep,
    include_directories: test_includes,
    link_with: harness,
    override_options: ['optimization=0'],
  )
endforeach

# The parts that mostly sleep come first, so that the others run meanwhile.
foreach name, filter : {
  'a long outage': '[long]',
  'failover': '[#failover]',
  'outages': '[#outages]~[long]',
  'unauthenticated': '[#unauthenticated]',
  'partitions': '[partition]',
  'stopped peer': '[stopped]',
  'aborts': '[#aborts]',
  'teardown': '[#teardown]',
  'lost peers': '[#lost_peers]~[partition]~[stopped]',
  'soak': '[#soak]',
  'own host': '[#own_host]',
  'host': '[#host]',
}
  test(name, faults,
    args: ['--filenames-as-tags', filter],
    depends: plugin,
    env: {'NCCL_PLUGIN_UNDER_TEST': plugin.full_path()},
    suite: name == 'a long outage' ? 'control' : 'faults',
    timeout: 300,
  )
endforeach

# They are the default on AWS and GCP, and write into NCCL's buffers from another thread.
test('with helper threads', faults,
  args: ['an abort returns*,after an abort*,a killed peer*,what was called sent*,a process may exit*'],
  depends: plugin,
  env: {'NCCL_PLUGIN_UNDER_TEST': plugin.full_path(), 'NCCL_SOCKET_NTHREADS': '2', 'NCCL_NSOCKS_PERTHREAD': '2'},
  suite: 'faults',
  timeout: 300,
)

# It does not depend on the plugin, so it stays out of the suite that is repeated for each build.
if has_nccl_on_cpu
  test('outages, on Socket', find_program('with-nccl-socket'),
    args: [builtin_plugin, faults, '[control]'],
    suite: 'control',
    timeout: 300,
  )
endif
